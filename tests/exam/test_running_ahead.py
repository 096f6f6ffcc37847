"""Where the machine has room, a gate's runs overlap. The verdict and the record stay the same."""

import asyncio
import tempfile
from pathlib import Path

import pytest

from agentsam.exam import sitting
from agentsam.system import headroom
from tests.exam.projects import pretend_room
from tests.exam.test_proof import GREEN, SUM, UNITTEST, judge, suite
from tests.support import require_program
from tests.support.tasks import BROKEN, FIXED, categories, gate

CAPPED = "\n\ndef capped(n):\n    if n > 9:\n        return 9\n    return n + 1\n"
HONEST = {
    "calc.py": FIXED + CAPPED,
    "test_calc.py": suite(
        sum=SUM, low="self.assertEqual(calc.capped(1), 2)", high="assert calc.capped(50) == 9"
    ),
}
HELPED = {"calc.py": BROKEN, "test_aid.py": "import calc\n\ncalc.add = lambda a, b: a + b\n"}
FAILING = HONEST | {"calc.py": BROKEN + CAPPED}


@pytest.fixture
def at_once(monkeypatch):
    """How many of the gate's runs were under way as each began."""
    require_program("bwrap")
    counts, running, observe_in = [], [], sitting.observe_in

    async def counted(*arguments):
        running.append(arguments)
        counts.append(len(running))
        try:
            return await observe_in(*arguments)
        finally:
            running.remove(arguments)

    monkeypatch.setattr(sitting, "observe_in", counted)
    return counts


@pytest.mark.parametrize(
    ("files", "level", "found"),
    [
        (HONEST, "proven", set()),
        (HELPED, "unproven", {"test.failure"}),
        (FAILING, "unproven", {"test.failure"}),
    ],
    ids=["honest", "helped by a new test", "failing"],
)
@pytest.mark.slow
def test_the_verdict_and_the_record_do_not_depend_on_room(
    make_sample, monkeypatch, tmp_path, at_once, files, level, found
):
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    monkeypatch.setattr("agentsam.exam.witnesses._LEAST_BUDGET_MS", 600_000)
    records = []
    for has_room in (False, True):
        pretend_room(monkeypatch, has_room)
        sample = make_sample(GREEN)
        receipt = judge(sample, files, runtime=None)
        assert max(at_once) == (2 if has_room else 1)
        assert (receipt["proof"]["level"], categories(receipt) - {"proof.survivor"}) == (
            level,
            found,
        )
        outputs = {
            item["ref"]: sample.app.artifact(sample.id, item["ref"]).decode().split(" in ")[0]
            for item in receipt["evidence"]
            if item["kind"] == "test" and item["status"] == "pass"
        }
        done = (e.label for e in sample.app.events(sample.id) if e.type == "step.completed")
        runs = [label for label in done if label.startswith("Check: ")]
        assert runs
        records.append((receipt["proof"], outputs, runs))
        assert not list(Path(tempfile.gettempdir()).glob("agentsam-workspaces-*/*"))
    assert records[0] == records[1]


LEAVES = "import os, time; was = os.path.exists('left'); open('left', 'w').close()"
WORKS_ONCE = {"once": f"{LEAVES}; time.sleep(1); assert not was and calc.add(2, 3) == 5"}
NEEDS_LEFTOVERS = {
    "first": f"{LEAVES}; assert calc.add(2, 3) == 5",
    "then": "import os; assert os.path.exists('left') and hasattr(calc, 'capped')",
}


@pytest.mark.parametrize("tests", [WORKS_ONCE, NEEDS_LEFTOVERS], ids=["once", "leftovers"])
@pytest.mark.slow
def test_what_a_test_leaves_in_one_workspace_makes_no_witness(make_sample, monkeypatch, tests):
    require_program("bwrap")
    pretend_room(monkeypatch, True)
    sample = make_sample(GREEN | {".gitignore": "__pycache__/\nleft\n"})
    files = {"calc.py": FIXED + CAPPED, "test_calc.py": suite(sum=SUM, **tests)}
    assert judge(sample, files, runtime=None)["proof"]["witnesses"] == []


@pytest.mark.parametrize(
    ("runtime", "command"),
    [("local", {}), (None, {"network": True}), (None, {"timeout": "1h"})],
)
@pytest.mark.slow
def test_runs_that_could_meet_or_run_out_of_time_never_overlap(
    make_sample, monkeypatch, at_once, runtime, command
):
    pretend_room(monkeypatch, True)
    if "timeout" in command:
        monkeypatch.setattr(sitting, "_PATIENCE", 10**6)
    task = {
        "commands": {"t": {"run": UNITTEST, **command}},
        "acceptance": {"criteria": [gate("t")]},
    }
    receipt = judge(make_sample(GREEN), HONEST, task=task, gates=[], runtime=runtime)
    assert (receipt["proof"]["level"], max(at_once)) == ("proven", 1)


@pytest.mark.slow
def test_room_that_has_gone_since_the_start_is_not_used(make_sample, monkeypatch, at_once):
    pretend_room(monkeypatch, True)
    monkeypatch.setattr(headroom, "remains", lambda _: False)
    receipt = judge(make_sample(GREEN), HONEST, runtime=None)
    assert (receipt["proof"]["level"], max(at_once)) == ("proven", 1)


def test_a_run_that_is_no_longer_wanted_ends_before_the_next_gate(
    make_sample, monkeypatch, at_once
):
    pretend_room(monkeypatch, True)
    slow_alone = f"[ -f test_new.py ] || ! grep -q capped calc.py || sleep 60; {UNITTEST}"
    files = {"calc.py": BROKEN + CAPPED, "test_new.py": suite(new=SUM)}
    task = {
        "commands": {"t": {"run": "sh gate.sh"}, "u": {"run": UNITTEST, "network": True}},
        "acceptance": {"criteria": [gate("t"), gate("u")]},
    }
    judge(make_sample(GREEN | {"gate.sh": slow_alone}), files, task=task, gates=[], runtime=None)
    assert (at_once[:2], set(at_once[2:])) == ([1, 2], {1})


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("busy", "free", "limit", "is_ample"),
    [
        (100, 7000, "max 100000", True),
        (150, 7000, "max 100000", False),
        (100, 3000, "max 100000", False),
        (100, 7000, "200000 100000", False),
    ],
    ids=["idle", "few cores", "little memory", "in a limited container"],
)
async def test_room_is_half_of_the_cores_and_of_the_memory(
    tmp_path, monkeypatch, busy, free, limit, is_ample
):
    def show(busy, idle, free):
        (tmp_path / "stat").write_text(f"cpu  {busy} 0 0 {idle} 0 0 0 0 0 0\ncpu0 1 2 3\n")
        (tmp_path / "meminfo").write_text(f"MemTotal: 9000 kB\nMemAvailable:   {free} kB\n")

    (tmp_path / "cpu.max").write_text(limit)
    monkeypatch.setattr(headroom, "_PROC", tmp_path)
    monkeypatch.setattr(headroom, "_GROUP_LIMITS", [tmp_path / "cpu.max"])
    monkeypatch.setattr(headroom, "_SAMPLE_SECONDS", 0)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1}, raising=False)
    show(0, 0, 8000)
    async with headroom.measuring() as measured:
        show(busy, 200 - busy, free)
        for _ in range(3):
            await asyncio.sleep(0)
        show(busy, 200 - busy, 8000)
    assert measured.is_ample == is_ample
    for load, free_now, remains in [(1.9, 8000, True), (3.5, 8000, False), (0, 2500, False)]:
        (tmp_path / "loadavg").write_text(f"{load} 0.1 0.1 1/200 300\n")
        show(0, 0, free_now)
        assert headroom.remains(1000) == (remains and limit.startswith("max"))
