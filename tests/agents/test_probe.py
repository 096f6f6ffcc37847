from agentsam.control.setup.agents import probe_agents
from agentsam.system.project import Project
from tests.agents.mock_server import serving


def probe(folder, settings):
    (folder / "agentsam.toml").write_text(settings)
    return {found.name: found for found in probe_agents(Project(folder))}


def test_with_nothing_set_nothing_is_wrong_and_each_gap_has_a_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    found = probe(tmp_path, "")
    assert all(item.ok is None and item.fix for item in found.values())
    assert found["agent codex"].fix == "npm install -g @openai/codex"
    assert probe(tmp_path, "[agent]\nname = 'codex'")["agent codex"].ok is False
    assert "max_turn" in probe(tmp_path, "[agent]\nmax_turn = 1")["agent"].detail


def test_a_models_server_is_asked_for_its_list(tmp_path):
    listing = (200, {"data": [{"id": "small-1"}]})
    with serving(listing, (401, {}), (404, "<html>")) as server:
        settings = f"[agent]\nmodel = 'openai:small'\nbase_url = '{server.url}'"
        found = [probe(tmp_path, settings)["model openai:small"] for _ in range(3)]
    assert [item.ok for item in found] == [True, False, False]
    assert "Did you mean 'small-1'" in found[0].detail and "OPENAI_API_KEY" in found[1].fix


def test_broken_servers_and_hooks_are_named(tmp_path):
    found = probe(
        tmp_path,
        "[mcp.notes]\ncommand = ['false']\n"
        "[hooks.adapters]\n"
        "fine = {type = 'command', command = 'true'}\n"
        "lost = {type = 'command', command = './guard'}\n"
        "web = {type = 'http', url = 'env:NOT_SET'}",
    )
    names = "mcp notes", "hook fine", "hook lost", "hook web"
    assert [found[name].ok for name in names] == [False, True, False, False]
