"""What a whole task costs, with its proof, in bare runs of its own test suite.

    python benchmarks/tasks.py [--quick] [--scale 10] [long small reading]

Each task is the command `agentsam run start`, on the default runtime, with an agent that takes no
time. It is compared with the bare runs before and after it, since a machine's speed drifts. The
suites keep one core busy. `--scale` multiplies their files and tests, and the small suite's
seconds; the long one stays at 20 seconds. `reading` compares two versions of one file of tests, as
the audit of a change does.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from statistics import fmean, median

from agentsam.exam.weakening import compare

os.environ.pop("AGENTSAM_DATABASE_URL", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
GATE = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {shlex.quote(sys.executable)} -m pytest -q"
TESTS_IN_A_FILE = 20
MODULE = """\
def total(prices):
    sum(range({work}))
    return sum(prices)
"""
TEST = "\n\ndef test_total_{n}():\n    assert part.total([{n}, 1]) == {n} + 1\n"
TABLE_TEST = """

def test_rows_{n}():
    rows_{n} = [([1, 2], 3), ([{n}], {n})]
    for prices, wanted in rows_{n}:
        basket = part.fill(prices)
        assert basket.total() == wanted
"""
FUNCTION = """

def discounted(price, percent):
    if percent > 100:
        return 0
    saved = price * percent // 100
    return price - saved
"""
NEW_TEST = """

def test_discounted():
    assert part.discounted(200, 10) == 180
    assert part.discounted(200, 150) == 0
"""


def seconds_of(command, root):
    began = time.monotonic()
    done = subprocess.run(command, cwd=root, shell=isinstance(command, str), capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return time.monotonic() - began, done.stdout


def make_project(folder, files, seconds):
    root = Path(folder, "shop")
    written = {".gitignore": "__pycache__/\n.pytest_cache/\n", "shop/__init__.py": ""}
    tests = "".join(TEST.format(n=n) for n in range(TESTS_IN_A_FILE))
    # A fixed amount of work, so that two runs at once are as slow as the machine makes them.
    each = min(timeit.repeat("sum(range(10**6))", number=1)) / 10**6
    work = round(seconds / files / TESTS_IN_A_FILE / each)
    for n in range(files):
        written[f"shop/part{n}.py"] = MODULE.format(work=work)
        written[f"tests/test_part{n}.py"] = f"from shop import part{n} as part\n{tests}"
    for name, text in written.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    identity = "-c user.name=Benchmark -c user.email=benchmark@localhost"
    seconds_of(f"git init -q && git add -A && git {identity} commit -qm Start", root)
    return root


def task(root, part):
    """Adds a function of four lines and its test."""
    additions = {f"shop/part{part}.py": FUNCTION, f"tests/test_part{part}.py": NEW_TEST}
    agent = "; ".join(f"printf %s {shlex.quote(t)} >> {path}" for path, t in additions.items())
    start = [sys.executable, "-m", "agentsam", "run", "start", "Add discounts", "--json"]
    seconds, printed = seconds_of([*start, "--gate", GATE, "--agent-command", agent], root)
    proof = json.loads(printed)["work"]["proof"]
    assert proof["level"] == "proven" and proof["mutants"]["caught"], proof
    return seconds


def ratios(files, seconds, tasks):
    with tempfile.TemporaryDirectory() as folder:
        root = make_project(folder, files, seconds)
        seconds_of(f"{GATE} --collect-only", root)  # so that the bare run has its bytecode
        bare, found = [seconds_of(GATE, root)[0]], []
        for part in range(tasks):
            seconds = task(root, part)
            bare.append(seconds_of(GATE, root)[0])
            found.append(seconds / fmean(bare[-2:]))
        return fmean(bare), *found


def report(name, ratio, target):
    print(
        f"{name:<44}{ratio:.2f} runs  [target {target}: {'met' if ratio <= target else 'MISSED'}]"
    )


def long(options):
    bare, first, following = ratios(20 * options.scale, 2 if options.quick else 20, tasks=2)
    report(f"a {bare:.1f} s suite, the first task on a tree", first, 2.6)
    report("  the next task on that tree", following, 1.6)


def small(options):
    rounds = 1 if options.quick or options.scale > 1 else 5
    measured = [ratios(options.scale, 0.35 * options.scale, tasks=1) for _ in range(rounds)]
    bare, first = map(median, zip(*measured, strict=True))
    report(f"a {bare:.2f} s suite", first, 8)


def reading(options):
    def seconds(count):
        old = "".join(TABLE_TEST.format(n=n) for n in range(count))
        versions = {"test_part.py": (old.encode(), (old + NEW_TEST).encode())}
        return min(timeit.repeat(lambda: compare(versions), number=1, repeat=3))

    count = 20 if options.quick else 200
    usual, large = seconds(count), seconds(10 * count)
    print(f"reading {count} tests: {usual:.2f} s; ten times as many: {large / usual:.1f}x as long")


if __name__ == "__main__":
    parts = {"long": long, "small": small, "reading": reading}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    parser.add_argument("--scale", type=int, default=1)
    given = parser.parse_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for name in given.parts or parts:
        parts[name](given)
