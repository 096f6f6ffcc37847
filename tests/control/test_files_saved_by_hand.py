"""A file as people really save it gives the same result, or a message that names the cause."""

import pytest

from agentsam import AgentsamError
from agentsam.control.setup.stop_hooks import add_stop_hook
from agentsam.engine.hooks.config import load_hooks
from agentsam.runtimes.backends.ssh.hosts import enrolled
from agentsam.system.authored_files import AuthoredFile
from agentsam.system.project import Project
from tests.support import agentsam, make_repository, write_files

READERS = {
    "task.json": ("objective", '"Do"', lambda root: AuthoredFile.read(root / "task.json").data),
    "agentsam.hooks.json": ("hooks", "{}", lambda root: load_hooks(Project(root))),
    "agentsam/machines.json": ("machines", "[]", lambda root: enrolled()),
    ".claude/settings.json": ("model", '"m"', lambda root: add_stop_hook(Project(root), "claude")),
}


@pytest.mark.parametrize("name", READERS)
def test_json(tmp_path, monkeypatch, name):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    key, value, read = READERS[name]

    def saved_as(text, encoding="utf-8"):
        write_files(tmp_path, {name: text.encode(encoding)})
        return read(tmp_path)

    clean = f'{{\n"{key}": {value}\n}}\n'
    assert saved_as(clean.replace("\n", "\r\n"), "utf-8-sig") == saved_as(clean)
    for text, encoding, said in (
        (f"// Mine\n{clean}", "utf-8", ":1: .* comments"),
        (clean.replace("\n}", ",\n}"), "utf-8", "a comma comes before"),
        (clean.replace(f'"{key}"', f"\u201c{key}\u201d"), "utf-8", ":2: .* straight double"),
        (clean.replace(key, "caf\xe9"), "cp1252", "UTF-8"),
    ):
        with pytest.raises(AgentsamError, match=said):
            saved_as(text, encoding)
        assert (tmp_path / name).read_bytes() == text.encode(encoding)


@pytest.mark.parametrize("name", ["Agentsam.toml", "AGENTSAM.TOML", ".agentsam.toml"])
def test_settings_under_another_spelling_are_not_passed_over(tmp_path, name):
    write_files(tmp_path, {name: "[task]\n"})
    with pytest.raises(AgentsamError, match=f"{name} is not read; rename it"):
        Project(tmp_path).section("task", dict)


def test_a_check_does_not_pass_over_them_either(tmp_path):
    make_repository(tmp_path, {"Agentsam.toml": "[task]\n"})
    assert "rename it" in agentsam("check", cwd=tmp_path, status=2).stderr
