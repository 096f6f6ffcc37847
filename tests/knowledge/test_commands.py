import subprocess
import sys

import pytest

from agentsam.testing import ScriptedModel
from tests.support import agentsam, agentsam_json, write_files
from tests.support.tasks import FIXED, IS_FIXED, Sample, write


def test_index_status_and_freshness_follow_the_files(shop):
    assert "not indexed yet" in agentsam("knowledge", "status", cwd=shop).stdout
    write_files(shop, {"logo.png": b"\0"})
    assert "logo.png  binary" in agentsam("index", "--skipped", cwd=shop / "shop").stdout
    assert "7 files, fresh" in agentsam("knowledge", "status", cwd=shop).stdout
    write_files(shop, {"new.py": "x = 1\n", "README.md": "Other\n"})
    (shop / "shop/pets.py").unlink()
    stale = agentsam_json("knowledge", "freshness", cwd=shop)
    changes = stale["fresh"], stale["added"], stale["changed"], stale["removed"]
    assert changes == (False, ["new.py"], ["README.md"], ["shop/pets.py"])
    found = agentsam_json("knowledge", "retrieval", "-", cwd=shop, stdin="new.py")
    assert found["evidence"][0]["path"] == "new.py"
    assert found["receipt"]["merkleRoot"] == stale["currentMerkleRoot"]
    _, newest, older = agentsam("knowledge", "generations", cwd=shop).stdout.splitlines()
    assert newest.endswith("yes") and older.startswith(stale["generationId"])


def test_a_note_is_kept_shown_as_text_and_removed(shop):
    text = "Rounding \x1b[2J follows the tax office"
    note = agentsam_json("knowledge", "note", text, "--path", "prices.py", cwd=shop / "shop")
    assert note["paths"] == ["shop/prices.py"]
    shown = agentsam("knowledge", "retrieval", "--tax rounding", cwd=shop).stdout
    assert "follows the tax office" in shown and "\x1b" not in shown
    refusal = agentsam("knowledge", "note", "x", "--path", "nope.py", cwd=shop, status=2)
    assert "nope.py is not a file" in refusal.stderr
    agentsam("knowledge", "note", "--remove", note["id"], cwd=shop)
    assert agentsam_json("knowledge", "note", cwd=shop) == []


def test_an_unchanged_retrieval_loads_nothing_heavy(shop):
    agentsam("index", cwd=shop)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "agentsam",
        "knowledge",
        "retrieval",
        "dog",
    ]
    done = subprocess.run(command, cwd=shop, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "apsw" in loaded
    assert not loaded & {"pydantic", "asyncio", "tree_sitter", "httpx", "rich"}
    assert not loaded & {"agentsam.engine", "agentsam.ecosystems"}


@pytest.mark.slow
def test_the_receipt_of_a_task_says_what_its_agent_used_and_the_next_task_remembers(tmp_path):
    sample = Sample(tmp_path)
    search = ScriptedModel.call("search", pattern="def add")
    reads = [ScriptedModel.call("read_file", path=path) for path in ("calc.py", ".gitignore")]
    sample.model.write(search, *reads, write("calc.py", FIXED))
    assert sample.run(gates=[IS_FIXED])["stopReason"] == "accepted"
    first = sample.id
    shown = agentsam("knowledge", "receipt", first[:13], cwd=sample.root).stdout
    assert "Fallback searches  1" in shown
    assert "Files read         1 of 2 were in the packet; not .gitignore" in shown
    assert "Files changed      1 of 1 were in the packet" in shown
    sample.run(gates=[IS_FIXED])
    sample.close()
    assert first in sample.prompts()[-1] and "exit status 0" in sample.prompts()[-1]
