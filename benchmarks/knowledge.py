"""Indexing and retrieval as whole commands, beside `git status` on the same tree.

    python benchmarks/knowledge.py [--quick] [--tree FOLDER] [--scale 10]

The tree is the Django 5.2.7 sdist, which pip downloads; --quick takes this project's source.
--scale N repeats the measurements on N copies of it, no two files of which are alike. Commands
run with cached bytecode, as an installed package has. A figure is a median. Linux only.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from statistics import median

QUESTIONS = (
    "how are migrations applied",
    "QuerySet",
    "csrf token validation in middleware",
    "Fixed crash in QuerySet.bulk_create() with composite primary keys",
    "where are model form fields cleaned and validated",
    "password reset email",
    "django/db/models/query.py",
    "template inheritance with blocks",
    "how does the admin changelist filter results by date",
    "cache backend for redis",
    "Added support for async signal receivers",
)
RETRIEVAL = (sys.executable, "-m", "agentsam", "knowledge", "retrieval", QUESTIONS[0], "--json")
TARGETS = {"cold": 60, "unchanged": 2.5, "one edit": 3.5}


def download(scratch):
    pip = sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", "django"
    subprocess.run([*pip, "django==5.2.7"], cwd=scratch, check=True)
    with tarfile.open(next(scratch.glob("*.tar.gz"))) as archive:
        archive.extractall(scratch, filter="data")
    return scratch / "django-5.2.7"


def make_tree(source, root, copies):
    ignored = shutil.ignore_patterns(".git", ".agentsam", "__pycache__")
    for copy in range(copies):
        folder = root / f"copy{copy}" if copies > 1 else root
        shutil.copytree(source, folder, ignore=ignored, symlinks=True)
        for path in folder.rglob("*") if copy else ():
            if path.is_file() and not path.is_symlink():
                with path.open("a") as file:
                    file.write(f"\n# copy {copy}\n")
    identity = "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        subprocess.run(["git", *identity, "-c", "gc.auto=0", *command], cwd=root, check=True)
    time.sleep(1)  # or git reads again each file that is as new as its index


def timed(command, root):
    """Seconds, CPU seconds, and the megabytes of its largest process."""
    started = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=root, stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed in {root}")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(root, rounds, cold_rounds):
    edited = max(root.rglob("query.py"), key=os.path.getsize, default=next(root.rglob("*.py")))
    samples = {name: [] for name in ("git status", *TARGETS)}
    for _ in range(cold_rounds):
        shutil.rmtree(root / ".git/agentsam", ignore_errors=True)
        samples["cold"].append(timed(RETRIEVAL, root))
    subprocess.run(["git", "status"], cwd=root, capture_output=True)
    for round in range(rounds):
        samples["git status"].append(timed(("git", "status"), root))
        samples["unchanged"].append(timed(RETRIEVAL, root))
        with edited.open("a") as file:
            file.write(f"\ndef added_{round}(): ...\n")
        time.sleep(0.05)
        samples["one edit"].append(timed(RETRIEVAL, root))
    return {name: [*map(median, zip(*rows, strict=True))] for name, rows in samples.items()}


def print_warm_queries(root):
    """Each question is asked once, so that no answer is cached."""
    from agentsam.knowledge import Repository

    repository = Repository(root)
    repository.retrieve("opening the generation")
    times = []
    for question in QUESTIONS:
        started = time.perf_counter()
        repository.retrieve(question)
        times.append((time.perf_counter() - started) * 1000)
    print(f"  warm query  {median(times):.1f} ms, slowest {max(times):.1f} ms (target 20 ms)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--tree", type=Path)
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--warm", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.warm:  # in a process of its own: a child's peak memory starts at its parent's
        return print_warm_queries(options.warm)
    with tempfile.TemporaryDirectory(prefix="knowledge-benchmark-") as name:
        scratch = Path(name)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
        own = Path(__file__).parent.parent / "src"
        make_tree(own, scratch / "compile", 1)
        timed(RETRIEVAL, scratch / "compile")
        source = options.tree or (own if options.quick else download(scratch))
        first = None
        for copies in dict.fromkeys((1, options.scale)):
            root = scratch / f"times{copies}"
            make_tree(source, root, copies)
            brief = options.quick or copies > 1
            results = measure(root, 3 if brief else 7, 1 if brief else 3)
            print(f"{source.name} x{copies}")
            for name, (seconds, cpu, megabytes) in results.items():
                line = f"  {name:<11} {seconds:7.3f} s {cpu:7.3f} CPU s {megabytes:5.0f} MB"
                if name in TARGETS:
                    ratio = seconds / results["git status"][0]
                    line += f" {ratio:6.1f}x git status (target {TARGETS[name]}x)"
                if first:
                    line += f"; {seconds / first[name][0]:.1f}x the time of one copy"
                print(line, flush=True)
            subprocess.run([sys.executable, __file__, "--warm", root], check=True)
            first = results
    return None


if __name__ == "__main__":
    main()
