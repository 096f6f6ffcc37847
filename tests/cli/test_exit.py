from tests.support import agentsam, make_repository

FILES = {
    "audit.py": 'LOG = open("audit.log", "a")\n\n\ndef note(text):\n    LOG.write(text)\n',
    "flows.py": (
        "from agentsam import App\nfrom audit import note\n\napp = App()\nnote('loaded')\n"
    ),
}


def test_what_users_code_has_buffered_is_written_when_a_command_ends(tmp_path):
    root = make_repository(tmp_path, FILES)
    agentsam("worker", "--app", "flows:app", "--until-idle", cwd=root)
    assert (root / "audit.log").read_text() == "loaded"
