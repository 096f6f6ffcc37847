"""A repository, and a workflow that does nothing but run an agent in it."""

import json
from uuid import uuid4

from agentsam import App, Run
from agentsam.agents.spec import AgentSpec, choose_agent, secret_names
from agentsam.agents.work import AgentResult, run_agent
from agentsam.contracts.prompt import Prompt
from agentsam.control.wiring import with_built_ins
from agentsam.runtimes.spec import RuntimeSpec, make_spec
from agentsam.system.project import Project
from agentsam.testing import ScriptedModel
from agentsam.trees.snapshots import Snapshots
from tests.support import eventually, make_repository, write_files

call = ScriptedModel.call
BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
FIX = call("edit_file", path="calc.py", old="a - b", new="a + b")


async def attempt(
    run: Run, spec: AgentSpec, prompt: Prompt, site: RuntimeSpec, read_only: bool
) -> AgentResult:
    return await run_agent(run, "try", spec, prompt, site, site.start.tree, read_only=read_only)


async def revise(
    run: Run, spec: AgentSpec, prompt: Prompt, site: RuntimeSpec, _: bool
) -> AgentResult:
    first = await run_agent(run, "try", spec, prompt, site, site.start.tree)
    again = Prompt(objective="Revise.")
    return await run_agent(run, "again", spec, again, site, first.tree, resume=first.conversation)


class Sample:
    def __init__(self, root, clock=None):
        self.root, self.clock = root, clock
        self.app = with_built_ins(App(project=root, clock=clock))
        self.app.workflow(attempt)
        self.app.workflow(revise)

    @classmethod
    def create(cls, root, clock=None):
        return cls(make_repository(root, {"calc.py": BUGGY}), clock)

    def write(self, files):
        write_files(self.root, files)

    def configure(self, settings):
        self.write({"agentsam.toml": settings})

    def start(
        self,
        model=None,
        *,
        prompt=None,
        read_only=False,
        budget=None,
        runtime="local",
        workflow=attempt,
        **choice,
    ):
        project, keep = Project(self.root), uuid4().hex
        spec = choose_agent(project, model=model, **choice)
        self.snapshots = Snapshots(project, keep)
        self.first_tree = (start := self.snapshots.capture()).tree
        site = make_spec(project, keep, start, runtime, secrets=secret_names(spec))
        prompt = prompt or Prompt(objective="Fix add.")
        self.id = self.app.start(workflow, spec, prompt, site, read_only, budget=budget)

    def work(self, seconds_later=0):
        if seconds_later:
            self.clock.advance(seconds_later)
        self.app.work(until_idle=True)
        return self.app.get(self.id)

    def result(self):
        self.work()
        return self.app.result(self.id, timeout=0)

    def run(self, model=None, settle=0, **options):
        """With `settle`, the clock jumps that many seconds whenever the run sleeps."""
        self.start(model, **options)
        if settle:
            eventually(lambda: self.work(settle).terminal)
        return self.result()

    def file(self, result, path="calc.py"):
        content = self.snapshots.read(result.tree, path)
        return content and content.decode(errors="surrogateescape")

    def events(self, type):
        return [event for event in self.app.events(self.id) if event.type == type]

    def stored(self):
        """Every byte of the run store."""
        self.app.close()
        return (self.root / ".git/agentsam/runs.db").read_bytes()


def heard(model):
    """Each tool result and note in the last request."""
    turns = model.requests()[-1]["turns"]
    return [text for turn in turns for text in (*turn["results"], turn["note"]) if text]


def answering(hook, **output):
    """Settings for a hook that always gives this output."""
    arguments = json.dumps(["%s", json.dumps(output)])
    adapter = f"{{type = 'command', command = 'printf', args = {arguments}}}"
    return f"\n[hooks]\nadapters.fixed = {adapter}\n{hook} = ['fixed']\n"
