"""What a project has and lacks for running tasks, and how to mend it. Nothing is run or paid."""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from agentsam.agents.spec import agent_settings
from agentsam.contracts.errors import AgentsamError
from agentsam.control import knowledge, queues
from agentsam.control.setup.agents import Probe, probe_agents
from agentsam.engine.app import App
from agentsam.runtimes.backends.table import CONFINING, default_sandbox
from agentsam.runtimes.inventory import inventory
from agentsam.system.git import git
from agentsam.system.project import SETTINGS_FILE, Project
from agentsam.work.compile.settings import named_commands, task_settings

_OLDEST_GIT = (2, 32)  # the first that can be told to ignore the user's global settings
_SHELL_WORDS = frozenset(
    [
        "cd",
        "test",
        "true",
        "false",
        "exit",
        "exec",
        "export",
        "set",
        "source",
        "command",
        "eval",
        "for",
        "if",
        "while",
        "case",
        "until",
    ]
)


def examine(project: Project) -> list[Probe]:
    probes = [
        *_guarded("git", partial(_git, project)),
        *_guarded("settings", partial(_file, project)),
    ]
    if any(probe.ok is False for probe in probes):
        return probes  # everything else would fail for the same reason
    for name, check in (
        ("gates", _gates),
        ("agent", probe_agents),
        ("runtimes", _runtimes),
        ("store", _store),
        ("knowledge", _knowledge),
    ):
        probes += _guarded(name, partial(check, project))
    return probes


def _guarded(name: str, check: Callable[[], Iterable[Probe]]) -> Iterator[Probe]:
    try:
        yield from check()
    except AgentsamError as error:
        fix = "Correct that setting." if error.message.startswith(SETTINGS_FILE) else None
        yield Probe(name, False, error.message, fix)


def _git(project: Project) -> Iterator[Probe]:
    if not shutil.which("git"):
        yield Probe("git", False, "git is not on PATH.", "Install git.")
        return
    version = git("--version", cwd=project.root).decode().strip()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        detail = f"With {version}, your own git settings could alter snapshots."
        yield Probe("git", False, detail, "Install git {}.{} or later.".format(*_OLDEST_GIT))
    if (project.root / ".git").exists():
        git("rev-parse", "--git-dir", cwd=project.root)
        yield Probe("repository", True, f"{project.root}, with {version}.")
    else:
        yield Probe("repository", False, f"{project.root} is not in one.", "git init")


def _file(project: Project) -> Iterator[Probe]:
    if sections := ", ".join(project.settings):
        yield Probe("settings", True, f"{SETTINGS_FILE} has {sections}.")
    else:
        yield Probe(
            "settings", None, f"There is no {SETTINGS_FILE}, or it is empty.", "agentsam init"
        )


def _gates(project: Project) -> Iterator[Probe]:
    settings, named = task_settings(project), named_commands(project)
    if not settings.gates:
        fix = f"Set gates under [task] in {SETTINGS_FILE}."
        yield Probe("gates", None, "None is set, so a run without --gate proves nothing.", fix)
    is_here = settings.runtime in (None, "local", *CONFINING) and not settings.setup
    for gate in settings.gates:
        command = named[gate].run if gate in named else gate
        if is_here and (missing := _missing_program(project, command)):
            fix = "Install it, activate the project's environment, or correct the gate."
            yield Probe("gate", False, f"{command}: {missing} cannot be found.", fix)
        else:
            yield Probe("gate", True, f"{command} (not run)")
    for name in (*settings.secrets, *(s for command in named.values() for s in command.secrets)):
        if name not in os.environ:
            yield Probe(f"secret {name}", False, "It is not set.", "Set it where runs start.")


def _missing_program(project: Project, command: str) -> str | None:
    """Only for a command that starts plainly; anything else is the shell's business."""
    with contextlib.suppress(ValueError, StopIteration):
        program = next(
            word for word in shlex.split(command) if not re.match(r"(?!PATH=)\w+=", word)
        )
        if re.fullmatch(r"[\w./+-]{2,}", program) and program not in _SHELL_WORDS:
            return (
                None
                if shutil.which(project.root / program if "/" in program else program)
                else program
            )
    return None


def _runtimes(project: Project) -> Iterator[Probe]:
    offers, chosen = inventory(project), task_settings(project).runtime
    if chosen and chosen not in offers:
        fix = f"agentsam runtime add {shlex.quote(chosen)} USER@HOST"
        yield Probe(f"runtime {chosen}", False, "It is chosen under [task], and unknown here.", fix)
    needed = chosen
    with contextlib.suppress(AgentsamError):  # the agent's own probe reports it
        is_needed = agent_settings(project).built_in and not default_sandbox()
        needed = chosen or ("sandbox" if is_needed else None)
    for name, offer in offers.items():
        if not offer.problem:
            place = f" at {offer.machine.destination}" if offer.machine else ""
            walls = offer.descriptor.capabilities.get("isolation")
            yield Probe(
                f"runtime {name}", True, f"Ready{place}{'' if walls else '; no isolation'}."
            )
        else:
            is_missed = name == "sandbox" and not chosen and not default_sandbox()
            loss = " Gates and outside agents run on local instead." if is_missed else ""
            verdict = False if name == needed else None
            yield Probe(f"runtime {name}", verdict, f"Not available.{loss}", offer.problem)


def _store(project: Project) -> Iterator[Probe]:
    url = os.environ.get("AGENTSAM_DATABASE_URL")
    # The rest of a server's URL may hold a password.
    place = (
        "PostgreSQL" if url and url.startswith("postgres") else f"SQLite, {url or project.state}"
    )
    with contextlib.closing(App(project=project.root)) as app:
        status = queues.status(app)
    counts = {
        s: sum(queue[s] for queue in status["queues"]) for s in ("queued", "running", "waiting")
    }
    yield Probe("store", True, f"{place}: {', '.join(f'{n} {s}' for s, n in counts.items())}.")
    if status["workers"]:
        yield Probe("workers", True, ", ".join(worker["id"] for worker in status["workers"]))
    elif due := counts["queued"] + counts["running"]:
        yield Probe("workers", False, f"None is alive, and runs are due: {due}.", "agentsam worker")
    else:
        detail = "None is alive. Only detached runs, timers and pollers need one."
        yield Probe("workers", None, detail, "agentsam worker")
    if dead := len(status["deadLetters"]):
        yield Probe(
            "dead letters", None, f"Runs that were given up: {dead}.", "agentsam queue dead-letters"
        )


def _knowledge(project: Project) -> Iterator[Probe]:
    for lane in knowledge.probe(project):
        fix = None if lane["ok"] else f"See [knowledge] in {SETTINGS_FILE}."
        yield Probe(f"knowledge {lane['lane']}", lane["ok"], lane["detail"], fix)
