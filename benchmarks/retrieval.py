"""Retrieval quality on tasks taken from any git history, beside plain FTS5 on the same files.

    python benchmarks/retrieval.py [REPOSITORY]... [--tasks 200] [--quick] [--save tasks.json]

A commit's subject is the question. The answer is the source files that it modified, and what is
searched is the tree and the history of its parent, so the change itself cannot be found. It works
in a clone.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

import apsw

from agentsam.knowledge import Repository

MOST_FILES = 5
SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|java|c|cc|cpp|h|hpp|rb|php|cs|kt|swift)$")
TEST = re.compile(r"(^|[/_.-])(tests?|testing|spec|docs?|examples?|benchmarks?)[/_.-]", re.I)
CHORE = re.compile(r"(revert|bump|release|merge)\b", re.I)


def git(root, *arguments):
    done = subprocess.run(["git", *arguments], cwd=root, check=True, stdout=subprocess.PIPE)
    return os.fsdecode(done.stdout)


def tasks_of(root, count):
    """The newest `count` commits that qualify, oldest first."""
    tasks = []
    for line in git(root, "log", "--no-merges", "--min-parents=1", "--format=%H %s").split("\n"):
        commit, _, subject = line.partition(" ")
        if len(subject.split()) < 3 or CHORE.match(subject):
            continue
        modified = git(root, "diff", "-z", "--name-only", "--diff-filter=M", f"{commit}^", commit)
        files = [
            path for path in modified.split("\0") if SOURCE.search(path) and not TEST.search(path)
        ]
        if 0 < len(files) <= MOST_FILES:
            tasks.append({"commit": commit, "query": subject, "relevant": files})
        if len(tasks) == count:
            break
    return tasks[::-1]


class PlainFts:
    """One row for each file, ranked by FTS5's BM25 with stemming."""

    def __init__(self, root):
        self.root, self.rows = root, {}
        self.database = apsw.Connection("")
        self.database.execute("CREATE VIRTUAL TABLE files USING fts5(path, text, tokenize=porter)")

    def search(self, question):
        entries = git(self.root, "ls-files", "-sz").split("\0")
        current = {entry for entry in entries if entry.startswith("100") and entry.isascii()}
        for entry in self.rows.keys() - current:
            self.database.execute("DELETE FROM files WHERE rowid = ?", [self.rows.pop(entry)])
        for entry in sorted(current - self.rows.keys()):
            path = entry.partition("\t")[2]
            text = (self.root / path).read_text(errors="replace")
            self.database.execute("INSERT INTO files VALUES (?, ?)", [path, text])
            self.rows[entry] = self.database.last_insert_rowid()
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question)) or '""'
        sql = "SELECT path FROM files(?) ORDER BY rank LIMIT 10"
        return [path for (path,) in self.database.execute(sql, [words])]


def score(ranked, relevant):
    gains = [1 / math.log2(place + 2) for place in range(10)]
    found = sum(gain for gain, path in zip(gains, ranked, strict=False) if path in relevant)
    return found / sum(gains[: len(relevant)]), len(set(ranked[:5]) & set(relevant)) / len(relevant)


def evaluate(source, count):
    """The tasks, each with every ranker's NDCG@10 and recall@5."""
    with tempfile.TemporaryDirectory(prefix="retrieval-benchmark-") as name:
        root = Path(name)
        git(".", "clone", "-q", "--shared", "--no-checkout", source.resolve(), root)
        if not (tasks := tasks_of(root, count)):
            sys.exit(f"No commit of {source} modifies 1 to {MOST_FILES} source files.")
        plain = PlainFts(root)
        for task in tasks:
            git(root, "checkout", "-qf", "--detach", f"{task['commit']}^")
            git(root, "rm", "-q", "--ignore-unmatch", "agentsam.toml")  # and with it any paid lane
            repository = Repository(root)
            repository.index()
            evidence = repository.retrieve(task["query"], limit=30).evidence
            ranked = list(dict.fromkeys(item.path for item in evidence))
            task["scores"] = {
                "agentsam": score(ranked, task["relevant"]),
                "plain FTS5": score(plain.search(task["query"]), task["relevant"]),
            }
    return tasks


def report(title, tasks):
    print(f"{title}: {len(tasks)} tasks")
    for ranker in tasks[0]["scores"]:
        ndcg, recall = map(fmean, zip(*(task["scores"][ranker] for task in tasks), strict=True))
        print(f"  {ranker:<11} NDCG@10 {ndcg:.3f}  recall@5 {recall:.3f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("repositories", nargs="*", type=Path, default=[Path(__file__).parents[1]])
    parser.add_argument("--tasks", type=int, default=200, help="from each repository")
    parser.add_argument("--quick", action="store_const", dest="tasks", const=10)
    parser.add_argument("--save", type=Path, help="write the tasks and their scores here, as JSON")
    options = parser.parse_args()
    everything = []
    for source in options.repositories:
        tasks = evaluate(source, options.tasks)
        report(f"{source}, to {tasks[-1]['commit'][:7]}", tasks)
        everything += tasks
    if len(options.repositories) > 1:
        report("All", everything)
    if options.save:
        options.save.write_text(json.dumps(everything, indent=1))


if __name__ == "__main__":
    main()
