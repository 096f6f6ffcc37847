import shutil
import tarfile
import time

import pytest

from agentsam import AgentsamError
from agentsam.control import knowledge, queues
from agentsam.control.wiring import with_built_ins
from agentsam.knowledge import Repository
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.resolver import write_back
from agentsam.knowledge.semantic.cache import VectorFile
from agentsam.system.clock import SystemClock
from agentsam.system.project import Project
from tests.compatibility.sleepers import STORES
from tests.knowledge.stand_ins import configure
from tests.knowledge.test_resolver import finish, snapshot
from tests.knowledge.test_semantic import BY_MEANING, embed
from tests.support import agentsam, git, write_files
from tests.support.tasks import FIXED, IS_FIXED, Sample, write

NOTHING = {"generations": 0, "vectors": 0, "acceptedRuns": 0}
CHUNKS = 10


@pytest.fixture
def wait_days(monkeypatch):
    waited = []
    now = time.time_ns() // 1_000_000
    monkeypatch.setattr(SystemClock, "now_ms", lambda _: now + sum(waited) * 86_400_000)
    return waited.append


def prune(root, age="30d", **options):
    return knowledge.prune(Project(root), age, **options)


def vector_file(root):
    return VectorFile(IndexedFolder(Project(root)).folder)


def vectors(root):
    return vector_file(root).value("SELECT count(*) FROM vectors")


@pytest.mark.parametrize("backend", ["sqlite", "vectorize"])
def test_unused_vectors_go_once_they_are_old_and_the_rest_cost_no_call(
    shop, services, wait_days, backend
):
    configure(shop, services, backend=backend, cloudflare={"vectorize_index": "code"})
    assert embed(shop)["chunks"] == CHUNKS
    Repository(shop).retrieve("feed the canine")
    write_files(shop, {"shop/pets.py": "def walk(dog): ...\n"})
    embed(shop)
    wait_days(29)
    assert prune(shop) == NOTHING
    wait_days(2)
    assert prune(shop) == NOTHING | {"generations": 1, "vectors": 2}
    assert vectors(shop) == CHUNKS
    if backend == "vectorize":  # which other clones may share
        assert len(services.vectors) == CHUNKS + 1
        assert prune(shop, backend=True) == NOTHING
        assert len(services.vectors) == CHUNKS
    assert embed(shop)["embeddingCalls"] == 0
    assert Repository(shop).retrieve(BY_MEANING).evidence[0].path == "shop/vehicle.py"
    git(shop, "checkout", "shop/pets.py")
    assert embed(shop)["chunksEmbedded"] == 1


def test_the_age_of_a_vector_counts_from_its_last_use(shop, services, wait_days):
    configure(shop, services)
    embed(shop)
    wait_days(20)
    embed(shop)
    configure(shop, services, model="second")
    embed(shop)
    wait_days(20)
    assert prune(shop) == NOTHING
    wait_days(20)
    assert prune(shop)["vectors"] == vectors(shop) == CHUNKS
    assert embed(shop)["embeddingCalls"] == 0
    (shop / "agentsam.toml").unlink()
    wait_days(31)
    prune(shop)
    tables = "vectors", "chunk_keys", "uses", "uploads", "setbacks"
    assert not any(vector_file(shop).run(f"SELECT * FROM {table}") for table in tables)


def test_vectors_stay_while_their_backend_cannot_be_told(shop, services):
    configure(shop, services, backend="vectorize", cloudflare={"vectorize_index": "code"})
    embed(shop)
    (shop / "shop/pets.py").unlink()
    embed(shop)
    services.intercept = lambda path: (503, {}, {})
    with pytest.raises(AgentsamError, match="503"):
        prune(shop, 0, backend=True)
    services.intercept = lambda path: None
    assert prune(shop, 0, backend=True)["vectors"] == 1
    assert len(services.vectors) == vectors(shop) == CHUNKS - 1


def test_vectors_of_the_first_release_serve_and_outlive_its_index(shop, services):
    configure(shop, services)
    embed(shop)
    vector_file(shop).run(
        "DROP TABLE uses; PRAGMA user_version = 1;"
        " UPDATE chunk_keys SET document = rtrim(document, '0123456789') || '2'"
    )
    for file in (shop / ".git/agentsam/knowledge").glob("index-*"):
        file.unlink()
    assert prune(shop, 0) == NOTHING
    assert embed(shop)["embeddingCalls"] == 0


def test_the_index_of_the_first_release_is_replaced_and_its_records_stay(shop):
    with tarfile.open(STORES / "0.1.0.tar.xz") as archive:
        stored = [member for member in archive if "/knowledge/" in member.name]
        archive.extractall(shop, stored, filter="data")
    records = knowledge.notes(Project(shop))
    assert records and Repository(shop).retrieve("hungry").evidence[0].path == "shop/pets.py"
    assert prune(shop, "36000d") == NOTHING
    assert not list((shop / ".git/agentsam/knowledge").glob("index-2*"))
    assert knowledge.notes(Project(shop)) == records


def test_the_command_frees_the_space_of_what_is_gone_and_keeps_notes(shop, tmp_path_factory):
    checkout = IndexedFolder(Project(shop))
    note = knowledge.add_note(checkout.project, "Mind the dog.")
    checkout.memories.add("run_1", "Accepted", [], about="dog")
    worktree = tmp_path_factory.mktemp("worktree") / "other"
    git(shop, "worktree", "add", "-q", worktree)
    words = "".join(f"word{n}\n" for n in range(50_000))
    write_files(worktree, {"big/words.txt": words, "logo.png": "\0"})
    for root in (worktree, shop):
        Repository(root).index()
    assert prune(shop, "1h") == NOTHING
    shutil.rmtree(worktree)
    before = checkout.database.value("PRAGMA page_count")
    told = agentsam("knowledge", "prune", "--older-than", "0s", cwd=shop).stdout
    assert told == "Pruned 1 generations, 0 vectors and 1 records of accepted runs.\n"
    assert checkout.database.value("PRAGMA page_count") < before / 3
    rows = {"documents": 7, "layouts": 1, "sightings": 1, "heads": 1, "folders": 3}
    assert {t: checkout.database.value(f"SELECT count(*) FROM {t}") for t in rows} == rows
    assert knowledge.notes(checkout.project) == [note]
    assert Repository(shop).index().files_parsed == 0


def test_pruning_makes_no_store_where_there_is_none(shop):
    assert prune(shop) == NOTHING
    assert not (shop / ".git/agentsam").exists()


def test_a_pruned_run_takes_its_record_and_the_generation_of_its_tree(app, shop):
    @with_built_ins(app).workflow
    async def accept(run, tree):
        await write_back(run, "back", objective="Walk", tree=tree, changed=[], evidence=[])

    note = knowledge.add_note(Project(shop), "Mind the dog.")
    IndexedFolder(Project(shop)).memories.add("of_another_store", "Accepted", [], about="dog")
    run_id, _ = finish(app, "accept", snapshot(shop, {"new.py": "x = 1\n"}))
    assert knowledge.notes(Project(shop))[0]["id"] == run_id
    assert queues.prune(app, 0) == [run_id]
    assert [one["id"] for one in knowledge.notes(Project(shop))] == ["of_another_store", note["id"]]
    assert not knowledge.generations(Project(shop))


def test_a_worker_that_prunes_an_embedding_run_prunes_older_vectors(app, shop, services, wait_days):
    for model in ("first", "second"):
        configure(shop, services, model=model)
        finish(with_built_ins(app), "repository.embed")
        wait_days(1)
    assert vectors(shop) == 2 * CHUNKS
    app.prune(0)
    app.work(until_idle=True)
    assert vectors(shop) == CHUNKS


def test_cleaning_runs_drops_the_generations_of_their_trees(tmp_path):
    sample = Sample(tmp_path)
    sample.model.write(write("calc.py", FIXED))
    sample.run(gates=[IS_FIXED])
    Repository(sample.root).index()
    project = Project(sample.root)
    assert len(knowledge.generations(project)) > 1
    sample.clock.advance("36000d")
    sample.control.clean([sample.id], dry_run=False)
    sample.close()
    assert [one["active"] for one in knowledge.generations(project)] == [True]
    assert [one["id"] for one in knowledge.notes(project)] == [sample.id]
