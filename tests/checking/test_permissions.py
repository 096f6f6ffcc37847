"""What a base commit says never widens what the user's checkout allows."""

import tomllib

import pytest

from agentsam.control.checking.permissions import permitted
from tests.checking.sample import DOUBLE, HAS_DOUBLE, settings
from tests.support import agentsam_json, require_program

NAMED = '[task]\ngates = ["tests"]\n[commands.tests]\nrun = "true"\n'
GRANTS = {
    "task.runtime": '[task]\nruntime = "local"',
    "task.secrets": '[task]\nsecrets = ["KEY"]',
    "task.expose": '[task]\nexpose = [".env"]',
    "task.network": "[task]\nnetwork = true",
    "task.setup": '[task]\nsetup = "./fetch"',
    "task.added_later": "[task]\nadded_later = true",
    "commands.tests.host": f"{NAMED}host = true",
    "commands.tests.network": f"{NAMED}network = true",
    "commands.tests.secrets": f'{NAMED}secrets = ["KEY"]',
    "commands.tests.hidden": f'{NAMED}hidden = "~/private"',
    "runtimes.readable": '[runtimes]\nreadable = ["~"]',
    "runtimes.run_arguments": '[runtimes]\nrun_arguments = ["--privileged"]',
    "runtimes.engine_arguments": '[runtimes]\nengine_arguments = ["--remote"]',
    "runtimes.memory_mb": "[runtimes]\nmemory_mb = 0",
    "runtimes.processes": "[runtimes]\nprocesses = 1000000",
}


def value_at(table, place):
    for key in place.split("."):
        table = table.get(key, {})
    return table


@pytest.mark.parametrize("place", GRANTS)
def test_a_permission_holds_only_where_both_give_it(place):
    grant, plain = tomllib.loads(GRANTS[place]), tomllib.loads(NAMED)
    assert permitted(grant, grant, []).settings == grant
    assert permitted(grant, plain, []).withheld == [place]
    assert value_at(permitted(grant, plain, []).settings, place) in ({}, [])
    assert permitted(plain, grant, []).settings == plain


def test_the_exam_and_what_is_stricter_stay_the_bases():
    task = {"gates": ["a"], "keepGreen": True, "allow_edit": ["b"], "runtime": "container"}
    base = {"task": task | {"secrets": ["A"]}, "runtimes": {"image": "c", "memory_mb": 512}}
    found = permitted(base, {"task": {"runtime": "local", "secrets": ["A", "B"]}}, [])
    assert (found.settings, found.withheld) == (base, [])


def test_a_base_cannot_make_a_gate_of_the_checkouts_command_that_publishes():
    commands = {"publish": {"run": "./upload", "host": True}}
    base, own = {"task": {"gates": ["publish"]}, "commands": commands}, {"commands": commands}
    assert permitted(base, own, []).settings["commands"] == {"publish": {"run": "./upload"}}
    assert permitted(base, own, ["publish"]).settings["commands"] == commands


@pytest.mark.parametrize("own", [settings(HAS_DOUBLE), "not TOML"])
@pytest.mark.slow
def test_a_strangers_base_gets_neither_the_users_files_nor_a_secret(repository, tmp_path, own):
    require_program("bwrap")
    mark = tmp_path / "mark"
    gate = f'touch {mark}; test -z "$DEPLOY_KEY" && {HAS_DOUBLE}'
    repository.commit(
        {"agentsam.toml": settings(gate, 'runtime = "local"\nsecrets = ["DEPLOY_KEY"]')}
    )
    repository.commit({"calc.py": DOUBLE})
    repository.git("checkout", "-q", "main")
    repository.write({"agentsam.toml": own})
    asked = ("check", "feature", "--base", "feature~1")
    result = agentsam_json(*asked, cwd=repository.root, env={"DEPLOY_KEY": "a-key-of-ours"})
    assert result["outcome"] == "proven" and not mark.exists()
    assert "task.secrets, task.runtime did not hold" in " ".join(result["caveats"])
