import json
import os
import signal
import subprocess
import sys

import pytest

from agentsam import AgentsamError, Budget
from agentsam.contracts.documents import ContextRef, OutputContract
from agentsam.contracts.prompt import Prompt
from tests.agents.sample import BUGGY, FIX, FIXED, Sample, call, heard
from tests.support import eventually


def test_it_reads_searches_edits_and_runs(sample, model):
    result = sample.run(
        model.write(
            [call("search", pattern="def a.d"), call("list_files")],
            call("read_file", path="./calc.py"),
            FIX,
            call("run_command", command="grep -c + calc.py; echo new > made.txt"),
            "Fixed.",
        )
    )
    assert (result.text, result.failure) == ("Fixed.", None)
    assert (result.files_read, result.searches) == (["calc.py"], 2)
    assert (sample.file(result), sample.file(result, "made.txt")) == (FIXED, "new\n")
    assert (sample.root / "calc.py").read_text() == BUGGY
    searched, listed, read, _, ran = heard(model)
    assert "calc.py:1:def add(a, b):" in searched and "\ncalc.py\n" in listed
    assert read == f'<data source="read_file" trust="untrusted">\n{BUGGY}</data>'
    assert "1\n\nExit status 0." in ran
    usage = sample.app.get(sample.id).usage
    assert (usage.model_calls, usage.tool_calls, usage.unpriced_calls) == (5, 5, 0)
    assert [event.label for event in sample.events("file.changed")] == ["calc.py", "made.txt"]
    assert len(sample.events("tool.started")) == len(sample.events("tool.completed")) == 5
    assert [event.label for event in sample.events("agent.text")] == ["Fixed."]


def test_a_mistake_goes_back_to_the_model_and_changes_nothing(sample, model, tmp_path):
    (tmp_path / "outside").write_text("private")
    (sample.root / "link").symlink_to(tmp_path / "outside")
    sample.write({"twice.txt": "x\nx\n", "image.png": b"\0\1"})
    mistakes = {
        "Did you mean 'read_file'": call("read_files", path="calc.py"),
        "'path' is a required": call("read_file"),
        "not a JSON object": {"name": "read_file", "arguments": '{"path": '},
        "is missing": call("read_file", path="nope.py"),
        "There is calc.py": call("edit_file", path="src/calc.py", old="a", new="b"),
        "Did you mean 'twice.txt'": call("read_file", path="twice.text"),
        "is not text": call("read_file", path="image.png"),
        "no such lines": call("read_file", path="calc.py", start_line=9),
        "'link' is outside": call("write_file", path="link", content="x"),
        "'../x' is outside": call("write_file", path="../x", content="x"),
        "text is:\n    return a - b": call("edit_file", path="calc.py", old="return a-b", new=""),
        "2 times": call("edit_file", path="twice.txt", old="x", new="y"),
        "Unmatched": call("search", pattern="("),
        "File exists": call("write_file", path="calc.py/x", content=""),
        "Stopped after 1 seconds": call("run_command", command="sleep 600", seconds=1),
    }
    result = sample.run(model.write(list(mistakes.values())))
    for expected, told in zip(mistakes, heard(model), strict=True):
        assert expected in told
    assert result.tree == sample.first_tree
    assert (tmp_path / "outside").read_text() == "private"


def test_an_edit_of_every_match_says_how_many_there_were(sample, model):
    sample.run(model.write(call("edit_file", path="calc.py", old="b", new="c", all=True)))
    assert "Edited calc.py in 2 places." in heard(model)[0]


def test_a_broken_file_is_told_until_it_is_mended_unless_it_never_parsed(sample, model):
    sample.write({"tsconfig.json": "// a comment\n{}"})
    steps = [("a - b", "(a"), ("(a", "((a"), ("((a", "a")]
    edits = [
        call("edit_file", path="calc.py", old=f"return {a}", new=f"return {b}") for a, b in steps
    ]
    sample.run(model.write(*edits, call("edit_file", path="tsconfig.json", old="{}", new="[]")))
    assert ["does not parse" in told for told in heard(model)] == [True, True, False, False]


def test_an_edit_keeps_the_bom_line_ends_and_bytes_around_it(sample, model):
    sample.write({"a.py": b"\xef\xbb\xbfone\r\ntwo\r\n# caf\xe9\r\n", "b.py": "old\r\n"})
    result = sample.run(
        model.write(
            call("read_file", path="a.py"),
            call("edit_file", path="a.py", old="one\ntwo", new="1\n2"),
            call("edit_file", path="a.py", old="2", new="2\n3"),
            call("write_file", path="b.py", content="new\n"),
        )
    )
    assert ">\none\ntwo\n" in heard(model)[0]
    assert sample.snapshots.read(result.tree, "a.py") == b"\xef\xbb\xbf1\r\n2\r\n3\r\n# caf\xe9\r\n"
    assert sample.file(result, "b.py") == "new\r\n"


def test_read_only_has_no_edit_tools_and_keeps_nothing(sample, model):
    script = model.write(
        FIX, call("run_command", command="rm calc.py"), call("read_file", path="calc.py")
    )
    assert sample.run(script, read_only=True).tree == sample.first_tree
    assert "no tool named 'edit_file'" in heard(model)[0] and BUGGY in heard(model)[2]
    sample.run(model.write("Done."))
    told = [
        request["user"].endswith("edit_file, or to another tool.") for request in model.requests()
    ]
    assert (told[0], told[-1]) == (False, True)


def test_long_output_is_cut_for_the_model_and_kept_whole(sample, model):
    sample.run(model.write(call("run_command", command="seq 50000")))
    (told,) = heard(model)
    assert len(told) < 25_000 and "\n1\n2\n" in told and "50000" in told
    artifact = sample.events("tool.completed")[0].data["artifact"]
    assert b"\n25000\n" in sample.app.artifact(sample.id, artifact)


def test_a_page_that_does_not_fit_ends_early_and_says_where(sample, model):
    sample.write({"wide.txt": "".join(f"{number:0199}\n" for number in range(1, 301))})
    sample.run(model.write(call("read_file", path="wide.txt", start_line=2)))
    _, *shown, footer, _ = heard(model)[0].split("\n")
    assert list(map(int, shown)) == list(range(2, 121)) and footer == "[Lines 2-120 of 300.]"


def test_a_long_run_stays_inside_the_window(sample, model):
    sample.configure("[agent]\ncontext_window = 8000\ntools = ['read_file']")
    sample.write({"big.txt": "".join(f"line {number:014}\n" for number in range(9000))})
    reads = [call("read_file", path="big.txt", start_line=1 + 100 * n) for n in range(60)]
    sample.run(model.write(*reads))
    requests = model.requests()
    assert max(len(json.dumps([r["user"], r["turns"]])) for r in requests) / 4 < 8000
    assert all("Fix add." in request["user"] for request in requests)
    assert "line 00000000005900" in heard(model)[-1] and "A summary of" in requests[-1]["summary"]


def test_stored_bytes_grow_linearly_with_the_turns(sample, model):
    sample.write({"big.txt": "".join(f"line {number:014}\n" for number in range(9000))})
    context = [ContextRef(id="big", content="context " * 6000)]
    sizes = []
    for turns in (0, 20, 40):
        reads = [call("read_file", path="big.txt", start_line=1 + n) for n in range(turns)]
        sample.run(model.write(*reads), prompt=Prompt(objective="Read.", context=context))
        sizes.append(len(sample.stored()))
    assert sizes[2] - sizes[1] < 2.5 * (sizes[1] - sizes[0]) < 2.5 * 20 * 20_000


def test_the_turn_limit_and_a_rut_are_failures_that_keep_the_work(sample, model):
    look = call("list_files")
    script = model.write(FIX, *[look] * 20)
    assert "same thing 6 times" in sample.run(script).failure
    sample.configure("[agent]\nmax_turns = 2")
    result = sample.run(script)
    assert "after 2 turns" in result.failure and sample.file(result) == FIXED


def test_a_spent_budget_is_raised(sample, model):
    with pytest.raises(AgentsamError, match="max_model_calls = 1 is used up"):
        sample.run(model.write(FIX), budget=Budget(max_model_calls=1))
    assert len(model.requests()) == 1


def test_a_structured_answer_is_checked_against_its_schema(sample, model):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    prompt = Prompt(objective="Count.", output=OutputContract(type="json", json_schema=schema))
    script = model.write(call("final_answer", n="two"), call("final_answer", n=2))
    assert json.loads(sample.run(script, prompt=prompt).text) == {"n": 2}
    assert "$.n" in heard(model)[0]


@pytest.mark.slow
def test_a_killed_worker_repeats_no_model_call_and_gets_its_files_back(tmp_path, model):
    sample = Sample.create(tmp_path / "repo")
    pid = tmp_path / "pid"
    die_once = f"echo x >> log; if [ -e {pid} ]; then p=$(cat {pid}); rm {pid}; kill -9 $p; fi"
    sample.start(model.write(FIX, call("run_command", command=die_once), "Fixed."))
    code = (
        "import os, sys, pathlib; from tests.agents.sample import Sample;"
        f"pathlib.Path({str(pid)!r}).write_text(str(os.getpid()));"
        "Sample(pathlib.Path(sys.argv[1])).app.work(until_idle=True, lease=2)"
    )
    env = os.environ | {"PYTHONPATH": os.getcwd()}
    killed = subprocess.run([sys.executable, "-c", code, sample.root], env=env)
    assert killed.returncode == -signal.SIGKILL
    eventually(lambda: sample.work().terminal)
    result = sample.result()
    assert (sample.file(result), sample.file(result, "log")) == (FIXED, "x\n")
    assert [request["number"] for request in model.requests()] == [0, 1, 2]
    sample.app.close()


def test_ignored_files_that_an_agent_made_are_named(sample, model):
    sample.write({".gitignore": "*.gen\n"})
    written = call("write_file", path="a.gen", content="a")
    result = sample.run(model.write(written, call("run_command", command="touch b.gen c.txt")))
    assert result.left_behind == ["a.gen", "b.gen"] and "ignored by git" in heard(model)[0]
    assert sample.run(command="touch d.gen").left_behind == ["d.gen"]


def test_an_edit_with_the_wrong_margin_lands_aligned_and_a_syntax_error_is_told(sample, model):
    sample.write({"a.py": "class A:\r\n    def f(self):  \r\n        return 1\r\n"})
    old, new = "def f(self):\n    return 1\n", "def f(self):\n    x = 2\n\n    return x\n"
    result = sample.run(
        model.write(
            call("edit_file", path="a.py", old=old, new=new),
            call("edit_file", path="calc.py", old="def add(a, b):\nreturn a - b", new="x"),
            call("edit_file", path="calc.py", old="a - b", new="(a"),
        )
    )
    aligned = "class A:\n    def f(self):\n        x = 2\n\n        return x\n"
    assert sample.file(result, "a.py") == aligned.replace("\n", "\r\n")
    assert "parse" not in heard(model)[0] and "`old` is not in" in heard(model)[1]
    assert "does not parse now: '(' was never closed (line 2)" in heard(model)[2]


def test_a_file_may_be_named_as_its_excerpt_was_labelled(sample, model):
    edit = call("edit_file", path="calc.py:1-2", old="a - b", new="a + b")
    result = sample.run(model.write(edit, call("write_file", path="log:1", content="new")))
    assert (sample.file(result), sample.file(result, "log:1")) == (FIXED, "new")
