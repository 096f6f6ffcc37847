"""The tools. Their docstrings are what the client's model reads.

None decides an approval, and none takes what would get around one: the agent, the runtime and the
files that may be edited come from the project's settings alone.
"""

import time
from collections.abc import Iterable
from typing import Annotated

import anyio
from pydantic import Field, JsonValue

from agentsam.contracts.acceptance import MAX_REVISIONS
from agentsam.contracts.authored import dotted, explaining
from agentsam.contracts.checking import CheckRequest
from agentsam.contracts.errors import invalid
from agentsam.contracts.requests import TaskRequest
from agentsam.control import knowledge
from agentsam.control.api import Wire
from agentsam.control.checking.running import check
from agentsam.control.local import LocalControl
from agentsam.engine.app import host_of
from agentsam.mcp.attendant import Attendant, has_ended
from agentsam.system.process import BoundedOutput
from agentsam.system.project import SETTINGS_FILE
from agentsam.work.compile.settings import TaskSettings, named_commands, task_settings

_OURS = {"surface": "mcp"}
_MOST_BYTES = 60_000
_LOOK_SECONDS = 0.2
_OF_THE_WORK = ("stopReason", "revision", "criteria", "openFindings", "result", "caveats")


class Tools:
    def __init__(self, control: LocalControl, attendant: Attendant | None, any_gate: bool) -> None:
        self._control = control
        self._project = host_of(control.app).project
        self._attendant = attendant
        self._any_gate = any_gate

    def retrieve(
        self,
        question: str,
        limit: Annotated[int, Field(ge=1, le=50)] = 10,
        paths: Annotated[tuple[str, ...], Field(description="Look only under these.")] = (),
    ) -> Wire:
        """Find the code and docs that answer a question, best first, as they are on disk now."""
        return knowledge.retrieval(self._project, question, limit, paths, _MOST_BYTES)

    def list_runs(
        self, statuses: tuple[str, ...] = (), limit: Annotated[int, Field(ge=1, le=200)] = 20
    ) -> Wire:
        """The latest runs, newest first."""
        return {"runs": self._control.runs(statuses, limit=limit)}

    def get_run(self, run_id: str) -> Wire:
        """A run's status, what it waits for, and its checks and result so far."""
        run = self._control.get(run_id)
        if self._attendant and not has_ended(run) and _is_ours(run):
            self._attendant.attend(run["id"])
        receipt = self._control.receipt(run["id"])
        work = {key: receipt["work"].get(key) for key in _OF_THE_WORK} if receipt["work"] else None
        found = {key: run[key] for key in ("id", "status", "waits")}
        return found | {"error": receipt["error"], "work": work, "next": self._next(run)}

    async def wait_for_run(
        self, run_id: str, seconds: Annotated[float, Field(ge=0, le=3600)] = 50
    ) -> Wire:
        """Wait until a run ends or needs someone, then report it. Use this instead of polling."""
        give_up = time.monotonic() + seconds
        run = await anyio.to_thread.run_sync(self.get_run, run_id)
        while not self._is_settled(run) and time.monotonic() < give_up:
            await anyio.sleep(_LOOK_SECONDS)
            run = await anyio.to_thread.run_sync(self._control.get, run["id"])
        return await anyio.to_thread.run_sync(self.get_run, run["id"])

    def get_receipt(self, run_id: str) -> Wire:
        """Everything that was observed of a run: evidence, feedback, usage and retrievals."""
        return self._control.receipt(run_id)

    def get_diff(self, run_id: str) -> Wire:
        """What a task changed, as a patch. A long one loses its middle."""
        diff, patch = self._control.diff(run_id), BoundedOutput(_MOST_BYTES)
        patch.add(diff["patch"].encode(errors="surrogateescape"))
        return diff | {"patch": patch.text(), "omittedBytes": patch.omitted}

    def get_events(
        self,
        run_id: str,
        after: Annotated[int, Field(ge=-1, le=2**31, description="The last seq seen.")] = -1,
        limit: Annotated[int, Field(ge=1, le=500)] = 50,
    ) -> Wire:
        """A page of a run's journal."""
        return {"events": self._control.events(run_id, after, limit)}

    def start_run(
        self,
        objective: str,
        gates: Annotated[tuple[str, ...], Field(description="Checks to add.")] = (),
        max_revisions: Annotated[int | None, Field(ge=0, le=MAX_REVISIONS)] = None,
        approve: Annotated[bool, Field(description="Have a person approve the result.")] = False,
        run_id: Annotated[str | None, Field(description="Repeating it starts nothing.")] = None,
        keep_green: Annotated[bool, Field(description="It is to change no behaviour.")] = False,
        known_failures: Annotated[tuple[str, ...], Field(description="May go on failing.")] = (),
    ) -> Wire:
        """Have the project's agent do a task on a private copy, until the project's checks pass.

        Returns at once. An accepted run leaves a git branch; the working tree is not changed.
        """
        settings = task_settings(self._project)
        with explaining(dotted):
            request = TaskRequest(
                objective=objective,
                gates=[*settings.gates, *gates],
                keep_green=keep_green,
                known_failures=list(known_failures),
                max_revisions=max_revisions,
                approve=approve,
                run_id=run_id,
                metadata=_OURS,
            )
        if not self._any_gate:
            _hold_to_settings(request, settings, named_commands(self._project))
        return self.get_run(self._control.start(request))

    def check_change(
        self,
        revision: Annotated[str | None, Field(description="Default: the working tree.")] = None,
        base: Annotated[str | None, Field(description="Default: the main branch.")] = None,
        gates: Annotated[tuple[str, ...], Field(description="In place of the project's.")] = (),
        keep_green: Annotated[bool, Field(description="It is to change no behaviour.")] = False,
        known_failures: Annotated[tuple[str, ...], Field(description="May go on failing.")] = (),
    ) -> Wire:
        """Judge a change by the project's tests, and say what to mend. Use it before you finish.

        It is proven if a test fails without it and passes with it. This runs the tests a few
        times on a private copy, and changes no file.
        """
        if (gates or keep_green or known_failures) and not self._any_gate:
            raise invalid(
                "gates, keep_green and known_failures change what counts as proof, so they need"
                f" the user's word: [task] in the base's {SETTINGS_FILE}, or"
                " `agentsam mcp --any-gate`."
            )
        with explaining(dotted):
            request = CheckRequest(
                revision=revision,
                base=base,
                gates=list(gates),
                keep_green=keep_green,
                known_failures=list(known_failures),
            )
        return check(self._control.app, request, checkout=self._project).to_wire()

    def answer_question(self, run_id: str, answer: str, wait_id: str | None = None) -> Wire:
        """Answer a question that a run's agent has asked. An approval is not a question."""
        self._control.answer(run_id, answer, wait_id, by="an MCP client")
        return self.get_run(run_id)

    def send_event(self, run_id: str, key: str, payload: JsonValue = None) -> Wire:
        """Send an event that a run waits for, or will wait for."""
        self._control.signal(run_id, key, payload)
        return self.get_run(run_id)

    def cancel_run(self, run_id: str) -> Wire:
        """Stop a run and all that it started."""
        self._control.cancel(run_id)
        return self.get_run(run_id)

    def _is_settled(self, run: Wire) -> bool:
        return has_ended(run) or any(w["kind"] in ("approval", "input") for w in run["waits"])

    def _next(self, run: Wire) -> str | None:
        kinds = {wait["kind"] for wait in run["waits"]}
        if has_ended(run):
            return None
        if "approval" in kinds:
            return "A person must approve or reject this. Tell the user; you cannot decide it."
        if "input" in kinds:
            return "The agent has asked something. Use answer_question, or ask the user."
        if run["unattended"] and not (self._attendant and _is_ours(run)):
            return "No worker is alive for it. The user can start one with `agentsam worker`."
        return "Use wait_for_run."


def _hold_to_settings(request: TaskRequest, settings: TaskSettings, named: Iterable[str]) -> None:
    """A client is an agent, and it is not for an agent to say what counts as proof."""
    offered = dict.fromkeys((*settings.gates, *named))
    for gate in request.gates:
        if gate not in offered:
            listed = ", ".join(map(repr, offered)) or "none"
            raise invalid(f"{gate!r} is not a gate in {SETTINGS_FILE}, which has {listed}.")
    is_excused = set(request.known_failures) - set(settings.known_failures)
    if is_excused or (request.keep_green and not settings.keep_green):
        raise invalid(
            "keep_green and known_failures would spare this work a person's decision, so they"
            f" need the user's word: [task] in {SETTINGS_FILE}, or `agentsam mcp --any-gate`."
        )


def _is_ours(run: Wire) -> bool:
    return bool(_OURS.items() <= run["metadata"].items())
