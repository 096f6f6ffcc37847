"""`agentsam demo`."""

import sys
import tempfile
from pathlib import Path

import typer

from agentsam.cli.output import FAILED, commands, say

cli = commands()
_OWN_REPOSITORY = """
In your own repository:
  agentsam run start "Fix the failing test" --gate "pytest -q" --approve --model PROVIDER:NAME
or give --agent-command CMD for the coding agent that you use already."""


@cli.command(no_args_is_help=False)
def demo() -> None:
    """See the main job in a throwaway repository, with no key, network or set-up."""
    from agentsam.cli.receipts import as_text
    from agentsam.control.local import LocalControl
    from agentsam.control.wiring import with_built_ins
    from agentsam.engine.app import App
    from agentsam.testing.demo import make_demo

    with tempfile.TemporaryDirectory(prefix="agentsam-demo-") as folder:
        root, request = make_demo(Path(folder))
        say("The model is scripted and runs on the local runtime, with no sandbox.")
        say("Git, the run store and the gate are real.\n")
        say(f"Task: {request.objective}\nGate: {request.gates[0]}\n")
        app = with_built_ins(App(f"sqlite:///{folder}/runs.db", project=root))
        control, told = LocalControl(app), set[str]()
        run_id = control.start(request)

        def narrate() -> None:
            for feedback in control.receipt(run_id)["work"]["feedback"]:
                if feedback["id"] not in told and feedback["source"] == "machine":
                    told.add(feedback["id"])
                    outcome = "is refused:" if feedback["verdict"] == "revise" else "is proven."
                    say(f"Attempt {feedback['revision'] + 1} {outcome}")
                    for finding in feedback["findings"]:
                        say(f"  {finding['category']}: {finding['message']}")

        control.attend(run_id, wait=False, on_change=narrate)
        asks = bool(control.get(run_id)["waits"])
        if asks:
            say("\nThe run now waits for approval. It is rows in SQLite: no process, no tokens.\n")
            say(control.diff(run_id)["patch"])
            if not sys.stdin.isatty():
                say("There is no terminal to ask, so the demo approves by itself.")
            if not sys.stdin.isatty() or typer.confirm("Approve this change?", default=True):
                control.approve(run_id, by=None if sys.stdin.isatty() else "the demo")
            else:
                control.reject(run_id)
            control.attend(run_id, wait=False, on_change=narrate)
        say(f"\n{as_text(control.receipt(run_id))}\n{_OWN_REPOSITORY}")
        app.close()
    if not asks:
        raise typer.Exit(FAILED)
