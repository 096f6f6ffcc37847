"""This package's workflows, by name. Their code is imported when a run first needs it."""

from agentsam.engine.registry import Workflow

INDEX = Workflow("repository.index", "agentsam.knowledge.workflows:index", "indexing")
EMBED = Workflow(
    "repository.embed", "agentsam.knowledge.semantic.workflow:embed", "embeddings", stays=True
)
WORKFLOWS: tuple[Workflow, ...] = (INDEX, EMBED)
