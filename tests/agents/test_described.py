from agentsam.contracts.documents import OutputContract
from agentsam.contracts.prompt import Prompt
from tests.agents.sample import BUGGY, FIX, FIXED, answering, call, heard

CHANGE = Prompt(objective="Fix add.", output=OutputContract(type="change"))


def test_a_change_that_was_only_described_gets_a_reminder(sample, model):
    missed = call("edit_file", path="calc.py", old="nowhere", new="x")
    script = model.write("Use `a + b`.", missed, "Done.", FIX, "Now `add` adds.")
    result = sample.run(script, prompt=CHANGE)
    assert (result.text, sample.file(result)) == ("Now `add` adds.", FIXED)
    assert sum("No file has changed" in told for told in heard(model)) == 2
    script = model.write("`add` is right.", "`add` is right as it is.")
    assert sample.run(script, prompt=CHANGE).text == "`add` is right as it is."


def test_whole_functions_in_an_answer_replace_those_in_the_source(sample, model):
    method = (
        "class A:\r\n    def f(self):\r\n        x = 1\r\n\r\n        return x\r\n\r\n    y = 2\r\n"
    )
    script, test = "function g() {\n  return 1;\n}\ng();\n", "def test_add():\n    assert False\n"
    sample.write({"a.py": method, "b.js": script, "test_calc.py": test})
    shown = [BUGGY, FIXED, "def f(self):\n    return 2", "function g() {\n  return 2;\n}"]
    answer = "".join(f"So:\n```\n{code}\n```\n" for code in (*shown, test.replace("False", "1")))
    result = sample.run(model.write(answer), prompt=CHANGE)
    assert [sample.file(result, path) for path in ("calc.py", "a.py", "b.js", "test_calc.py")] == [
        FIXED,
        "class A:\r\n    def f(self):\r\n        return 2\r\n\r\n    y = 2\r\n",
        script.replace("1", "2"),
        test,
    ]
    assert len(heard(model)) == 3


def test_code_that_is_partial_ambiguous_refused_or_not_asked_for_changes_nothing(sample, model):
    assert sample.run(model.write(FIXED)).tree == sample.first_tree
    partial = model.write("def add(a, b):\n    # ... as before\n    return c")
    assert sample.run(partial, prompt=CHANGE).tree == sample.first_tree
    sample.configure(answering("pre_tool_use", permission_decision="deny"))
    assert sample.run(model.write(*[FIXED] * 9), prompt=CHANGE).tree == sample.first_tree
    assert len(sample.events("hook.completed")) == 1
    sample.configure("")
    sample.write({"other.py": BUGGY})
    assert sample.run(model.write(FIXED), prompt=CHANGE).tree == sample.first_tree
