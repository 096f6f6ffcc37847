"""What is particular to enrolled machines."""

import os
from pathlib import Path

import pytest

from agentsam import AgentsamError
from agentsam.control.runtimes import add_machine, list_runtimes, remove_machine
from agentsam.runtimes.backends.ssh.hosts import enrolled
from agentsam.runtimes.inventory import select_runtime
from agentsam.system.project import Project
from agentsam.trees.objects import Objects
from tests.runtimes.sample import output_of, workspace_on
from tests.support import agentsam, agentsam_json, eventually, make_repository, write_files

pytestmark = pytest.mark.slow


def test_a_machine_is_enrolled_listed_chosen_and_removed(sshd, tmp_path):
    options = ("--ssh-config", sshd.config, "--capability", "cad", "--substrate", "vm")
    added = agentsam_json("runtime", "add", "big", "box", *options, cwd=tmp_path)
    assert added["runtime"]["schema"] == "agentsam.runtime.v1"
    assert (added["runtime"]["runtime_adapter"], added["runtime"]["os"]) == ("ssh", "linux")
    lines = agentsam("runtime", "list", cwd=tmp_path).stdout.splitlines()
    assert ["big", "ready", "box"] in [line.split()[:3] for line in lines]
    assert select_runtime(Project(tmp_path), {"capabilities": ["cad"]}).runtime_id == "big"
    with pytest.raises(AgentsamError, match="enrolled already"):
        add_machine("big", "box", ssh_config=sshd.config)
    remove_machine("big")
    assert "big" not in [entry["id"] for entry in list_runtimes(Project(tmp_path))]
    with pytest.raises(AgentsamError, match="No machine is enrolled as 'big'"):
        remove_machine("big")


@pytest.mark.parametrize(
    ("name", "destination", "options", "reason"),
    [
        ("local", "box", {}, "built-in"),
        ("a b", "box", {}, "cannot be a name"),
        ("big", "-V", {}, "not a destination"),
        ("big", "box", {"identity": "no-such-key"}, "no file"),
        ("big", "box", {"provider": "moon"}, "--provider"),
        ("big", "box", {"python": "no-such-python"}, "no Python 3.11"),
        ("big", "stranger", {}, "Host key verification failed"),
    ],
)
def test_a_machine_that_cannot_be_used_is_not_enrolled(sshd, name, destination, options, reason):
    with pytest.raises(AgentsamError, match=reason):
        add_machine(name, destination, ssh_config=sshd.config, **options)
    assert enrolled() == {}


def test_a_damaged_list_is_reported_and_left_alone():
    file = Path(os.environ["XDG_CONFIG_HOME"], "agentsam/machines.json")
    write_files("/", {file: '{"machines": [{"name": "big"}]}'})
    with pytest.raises(AgentsamError, match=r"machines\.json is not a list of machines"):
        remove_machine("big")
    assert "big" in file.read_text()


@pytest.mark.anyio
async def test_only_what_the_machine_lacks_travels(box, tmp_path, monkeypatch):
    root = make_repository(tmp_path / "repo", {"big": os.urandom(200_000), "small": "1"})
    write_files(root, {".venv/pyvenv.cfg": "", ".venv/.gitignore": "*"})
    sent, pack = [], Objects.pack

    def measured(*arguments):
        sent.append(len(packed := pack(*arguments)))
        return packed

    monkeypatch.setattr(Objects, "pack", measured)
    for content in ("1", "2"):
        write_files(root, {"small": content})
        async with workspace_on(root, "box") as workspace:
            seen = await output_of(workspace, "git diff --quiet && ls -A; cat small")
            assert seen.split() == [".git", "big", "small", content]
            assert (await workspace.directory()).is_relative_to(box.temporary)
    assert [size > 1000 for size in sent] == [True, False]
    eventually(lambda: not any(box.temporary.iterdir()))


@pytest.mark.anyio
async def test_a_lost_connection_is_a_transient_error_and_the_next_call_starts_anew(box, tmp_path):
    root = make_repository(tmp_path / "repo", {".gitignore": "installed\n"})
    async with workspace_on(root, "box", setup="echo ready >installed") as workspace:
        await output_of(workspace, "echo kept >a")
        workspace._runtime._connection._lifeline._process.kill()
        with pytest.raises(AgentsamError, match="The machine box") as lost:
            await workspace.run("true")
        assert lost.value.retry_class == "transient"
        assert await output_of(workspace, "cat a installed") == "kept\nready"
