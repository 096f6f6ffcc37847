"""A real Chromium in front of a real server and its worker."""

import contextlib
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from agentsam import App
from agentsam.contracts.requests import TaskRequest
from agentsam.control.local import LocalControl
from agentsam.control.wiring import with_built_ins
from agentsam.testing import ScriptedModel
from tests.server.flows import with_flows
from tests.support import eventually, lack, make_repository, require_program
from tests.support.server import TOKEN, Served

_AXE = Path("/opt/agentsam-tests/axe/node_modules/axe-core/axe.min.js")  # .ci/run puts it there
PATIENCE_MS = 60_000  # only so that a failing test does not hang
expect.set_options(timeout=PATIENCE_MS)


@contextlib.contextmanager
def chromium():
    program = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


class Studio:
    """`complaints` holds what the page's scripts threw, and what its policy had to block."""

    def __init__(self, browser, root, files, settings="", url=None):
        self.model = ScriptedModel(root.with_name("script"))
        agent = f'[agent]\nmodel = "{self.model.write("Done.")}"\n[task]\nruntime = "local"\n'
        self.root = make_repository(root, files | {"agentsam.toml": agent + settings})
        self.app = with_flows(with_built_ins(App(url, project=root)))
        self.control = LocalControl(self.app)
        self.server = Served(self.app).__enter__()
        self.context = browser.new_context(viewport={"width": 1280, "height": 860})
        self.context.set_default_timeout(PATIENCE_MS)
        self.page = self.context.new_page()
        self.complaints = []
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("console", self._hear)
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.sign_in(TOKEN)

    def _hear(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.complaints.append(message.text)

    def close(self):
        self.context.close()
        self.server.__exit__()
        self.app.close()
        assert self.complaints == []

    def sign_in(self, token):
        self.page.goto(f"{self.server.url}/#token={token}")
        expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()

    @contextlib.contextmanager
    def server_away(self):
        self.server.__exit__()
        try:
            yield
        finally:
            port = int(self.server.url.rpartition(":")[2])
            self.server = Served(self.app, port=port).__enter__()

    def start(self, objective=None, **request):
        return self.control.start(TaskRequest.model_validate({"objective": objective, **request}))

    def until(self, run_id, status):
        eventually(lambda: self.app.get(run_id).status == status)
        return run_id

    def asked(self, run_id, after=None):
        """The wait for a person, once there is one that is not `after`."""

        def fresh():
            run = self.control.get(run_id)
            assert run["status"] not in ("failed", "completed"), run
            waits = [w for w in run["waits"] if w["kind"] in ("approval", "input")]
            return next((w for w in waits if not after or w["id"] != after["id"]), None)

        return eventually(fresh)

    def file(self, path):
        return self.page.locator(f".file[data-path='{path}']")

    def open(self, place):
        self.page.goto(f"{self.server.url}/#/{place}")

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def tab(self, name):
        self.page.get_by_role("navigation", name="This run").get_by_role("link", name=name).click()

    def violations(self):
        """What axe-core finds serious or critical on the page as it stands."""
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(_AXE.read_text() if _AXE.exists() else lack("axe-core"))
        found = self.page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        return [
            (each["id"], [node["target"] for node in each["nodes"]])
            for each in found
            if each["impact"] in ("serious", "critical")
        ]
