"""Removes what knowledge stores once it is old and unused. Notes are never removed here."""

from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.generation import Generation
from agentsam.knowledge.semantic.cache import FILE_NAME, VectorFile
from agentsam.system.project import Project


def prune(project: Project, before: int, *, records: bool, backend: bool) -> dict[str, int]:
    """How many of each kind went. `records` are those of accepted runs."""
    removed = {"generations": 0, "vectors": 0, "acceptedRuns": 0}
    if checkout := _stored(project):
        removed["generations"] = prune_generations(project, before)
        removed["vectors"] = prune_vectors(project, before, backend)
        with checkout.explained():
            if records:
                removed["acceptedRuns"] = checkout.memories.forget_runs_before(before)
                checkout.memories.shrink()
            if (checkout.folder / FILE_NAME).exists():
                VectorFile(checkout.folder).shrink()
    return removed


def _stored(project: Project) -> IndexedFolder | None:
    project.gather_state()
    return IndexedFolder(project) if (project.state / "knowledge").is_dir() else None


def prune_generations(project: Project, before: int) -> int:
    if not (checkout := _stored(project)):
        return 0
    with checkout.explained(), checkout.database.exclusive():
        database = checkout.database
        with database.transaction():
            old = {id for id, *_, created_at in database.generations() if created_at <= before}
            old -= database.in_use()
            database.remove(old)
            if old:
                database.drop_dead_postings()
        database.shrink()
    return len(old)


def prune_vectors(project: Project, before: int, from_backend: bool = False) -> int:
    """They were paid for, so those of every stored generation stay, however old.

    Other clones may search the same backend, and would not notice what had gone from it.
    """
    if not ((checkout := _stored(project)) and (checkout.folder / FILE_NAME).exists()):
        return 0
    from agentsam.knowledge.semantic.backends import open_backend
    from agentsam.knowledge.semantic.lane import SemanticLane

    with checkout.explained():
        wanted: set[str] = set()
        backend, database = None, checkout.database
        if checkout.settings.semantic:
            checkout.update()  # or a deleted or outdated index would seem to want none
            with database.transaction("DEFERRED"):
                for head in database.generations():
                    lane = SemanticLane(checkout, Generation(database, head))
                    wanted |= lane.claim()
            if from_backend:
                backend = open_backend(checkout.settings, lane.cache, checkout.repository_id)
        file = VectorFile(checkout.folder)
        with file.exclusive():
            names, vectors = file.unused(before, wanted)
            if backend:  # first, for nothing else says what it holds of other models
                backend.remove(lane.cache.space, sorted(backend.held() - lane.cache.keys()))
                for space, keys in vectors.items():
                    backend.remove(space, keys)
            file.remove(names, vectors)
    return sum(map(len, vectors.values()))


def forget_run(project: Project, run_id: str) -> None:
    if checkout := _stored(project):
        with checkout.explained():
            checkout.memories.delete("memories", "id", [run_id])
