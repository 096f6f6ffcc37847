"""A check's answer is kept with its run, and serves again while the environment is the same."""

import json
from pathlib import Path

from pydantic import TypeAdapter

from agentsam.contracts.checking import CheckResult
from agentsam.engine import codec
from agentsam.runtimes.environments.fingerprint import fingerprint
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.store import journal
from agentsam.store.database import Database, Tx
from agentsam.store.reading import known

_ARTIFACT = "check.json"


def keep_answer(tx: Tx, result: CheckResult, site: RuntimeSpec, environment: str) -> None:
    """`environment` is the fingerprint of `site` from before the gates ran."""
    assert result.run_id
    answer = {"result": result.to_wire(), "site": site, "environment": environment}
    content = codec.encode(answer, "A check's answer").encode()
    journal.store_artifact(
        tx, result.run_id, journal.Attachment(_ARTIFACT, content, "application/json")
    )


def earlier_answer(database: Database, root: Path, key: str) -> CheckResult | None:
    found = database.read(known.latest, key)
    content = database.read(journal.artifact_content, found[0], _ARTIFACT) if found else None
    if content is None:
        return None
    answer = json.loads(content)
    site = TypeAdapter(RuntimeSpec).validate_python(answer["site"])
    if fingerprint(root, site) != answer["environment"]:
        return None
    return CheckResult.model_validate(answer["result"] | {"reused": True})
