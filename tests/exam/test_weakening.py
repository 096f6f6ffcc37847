"""Edits to tests are judged by what they check, in every language, without running anything."""

import pytest

from agentsam.ecosystems.table import language_of
from agentsam.exam.outline import outline
from agentsam.exam.weakening import compare

PYTHON = """\
import pytest

TOLERANCE = 0.01


def same(a, b):
    assert a == b


@pytest.mark.parametrize("a, b", [(1, 2), (3, 4)], ids=["x", "y"])
def test_rows(a, b):
    same(step(a), b)


class TestMore:
    def test_close(self):
        wanted = 2.5
        thing = make("a")
        assert abs(thing.mean - wanted) < TOLERANCE, "too far"
        with pytest.raises(ValueError):
            thing.fail()

    def test_runs(self):
        make("b").run()
"""
SCRIPT = """\
describe("calc", () => {
  it.each([[1, 2], [3, 4]])("steps %d", (a, b) => {
    expect(step(a)).toBe(b);
  });
  it("is close", async () => {
    const thing = make("a");
    expect(thing.mean).toBeCloseTo(2.5, 5);
    expect(thing.ok).to.be.true;
    expect(thing).toEqual({ "a": 1 });
  });
});
"""
GO = """\
package calc

func TestRows(t *testing.T) {
	tests := []struct{ in, want int }{
		{1, 2},
		{3, 4},
	}
	_, err := open()
	if err != nil {
		t.Fatal(err)
	}
	for _, tt := range tests {
		if got := Step(tt.in); got != tt.want {
			t.Errorf("got %d", got)
		}
	}
}

func TestList(t *testing.T) {
	cases{
		{Step(7), 8},
	}.validate(t)
}
"""
RUST = """\
#[test]
fn rows() {
    let thing = make("a");
    for (a, b) in vec![(1, 2), (3, 4), ()] {
        assert_eq!(thing.step(a), b);
    }
}
"""
JAVA = """\
class CalcTest {
  @ParameterizedTest
  @CsvSource({"1,2", "3,4"})
  void rows(int a, int b) {
    Calc calc = new Calc("a");
    assertEquals(b, calc.step(a), 0.01);
  }
}
"""
DATA = '[\n  {"in": 1, "out": 2},\n  {"in": 3, "out": 4}\n]\n'
FILES = {"py": PYTHON, "ts": SCRIPT, "go": GO, "rs": RUST, "java": JAVA, "json": DATA}

WELCOME = [
    ("py", "(3, 4)]", "(3, 4), (5, 6)]"),
    ("py", "(3, 4)]", "pytest.param(3, 4, id='b'), pytest.param(5, 6, marks=pytest.mark.skip)]"),
    ("py", '["x", "y"]', '["one", "two"]'),
    ("py", 'make("a")', "make('a', fast=True)"),
    ("py", "abs(thing.mean - wanted) < TOLERANCE,", "(\n  abs(thing.mean-wanted)<TOLERANCE\n),"),
    ("py", "too far", "not close"),
    ("py", "test_close", "test_mean_is_close"),
    ("py", "            thing.fail()\n", "            thing.fail()\n        assert thing.ok\n"),
    ("py", "class TestMore", "@pytest.mark.skipif(WIN)\ndef test_new():\n    pass\nclass TestMore"),
    ("py", "\n", "\r\n"),
    ("ts", "[3, 4]]", "[3, 4], [5, 6],]"),
    ("ts", '"', "'"),
    ("ts", ";", ""),
    ("ts", "is close", "has a close mean"),
    ("ts", "  it(", '  it.skip("later", () => {});\n  it('),
    ("go", "{3, 4},", "{3, 4},\n\t\t{5, 6},"),
    ("go", '"got %d", got)', '"Step gave %v", got)\n\t\t\tcontinue'),
    ("go", "{1, 2}", "{1, 2, nil}"),
    ("go", "tt", "tc"),
    ("go", "for _, tt", "for i, tt"),
    ("go", "got", "result"),
    ("go", "\t_, err := open()\n\tif err != nil {\n\t\tt.Fatal(err)\n\t}\n", ""),
    ("py", "wanted", "expected"),
    ("py", "TOLERANCE =", "posix = pytest.mark.skipif(WIN)\nTOLERANCE ="),
    ("ts", '{ "a": 1 }', "{ a: 1 }"),
    ("rs", "step(a), b", 'step(a), b, "row {}", a'),
    ("go", "{Step(7), 8},", "{Step(7), 8},\n\t\t{Step(8), 9},"),
    ("py", 'make("b").run()', 'assert make("b").run() == 1'),
    ("rs", "(3, 4),", "(3, 4), (5, 6),"),
    ("rs", 'make("a")', 'make("a").unwrap()'),
    ("java", '"3,4"', '"3,4", "5,6"'),
    ("java", 'new Calc("a")', 'Calc.of("a")'),
    ("json", "4}\n", '4},\n  {"in": 5, "out": 6}\n'),
]
WEAKENING = [
    ("py", ", (3, 4)]", "]", "the row `(3, 4)` was removed"),
    ("py", "(3, 4)", "(3, 5)", "was changed to `(3, 5)`"),
    ("py", "    assert a == b", "    pass", "`assert a == b` was removed"),
    ("py", "    same(step(a), b)", "    step(a)", "`same(step(a), b)` was removed"),
    ("py", "TOLERANCE = 0.01", "TOLERANCE = 10", "other values"),
    ("py", "        assert abs", "        wanted = thing.mean\n        assert abs", "other values"),
    ("py", "        assert abs", "        return\n        assert abs", "behind a condition"),
    ("py", "        assert abs", "        if False: assert abs", "behind a condition"),
    ("py", "    assert a == b", "    try: assert a == b\n    except: pass", "behind a condition"),
    ("py", "ValueError", "Exception", "was changed to"),
    ("py", "    def test_close", "    @pytest.mark.xfail\n    def test_close", "now skipped"),
    ("py", "TOLERANCE =", "pytestmark = pytest.mark.skip\nTOLERANCE =", "now skipped"),
    ("py", "test_close", "check_close", "was removed"),
    ("py", '("b").run()\n', '("b").run()\n    def test_close(self): pass\n', "was removed"),
    ("py", '("b").run()\n', '("b").run()\nTestMore.test_close = lambda _: 0\n', "was removed"),
    ("py", 'make("b").run()', "pass", 'the call `make("b").run()` was removed'),
    ("ts", ", [3, 4]]", "]", "the row `[3, 4]` was removed"),
    ("ts", "2.5, 5", "2.5, 0", "was changed to"),
    ("ts", "    expect(thing.ok).to.be.true;\n", "", "was removed"),
    ("ts", 'it("is', 'it.only("is', "now skipped"),
    ("ts", 'it("is', 'xit("is', "now skipped"),
    ("ts", "describe(", "describe.skip(", "now skipped"),
    ("go", "\t\t{3, 4},\n", "", "the row `{3, 4}` was removed"),
    ("go", "got != tt.want", "false && got != tt.want", "was changed to"),
    ("go", "t.Errorf", "t.Logf", "was removed"),
    ("go", "range tests", "range tests[:0]", "behind a condition"),
    ("go", "package calc", "//go:build never\n\npackage calc", "now skipped"),
    ("go", "{Step(7), 8},", "{Step(7), 7},", "was changed to"),
    ("go", ".validate(t)", ".print()", "was removed"),
    ("go", "TestRows", "testRows", "was removed"),
    ("rs", "(3, 4)", "(3, -4)", "was changed to"),
    ("rs", ", ()]", "]", "was removed"),
    ("py", "(3, 4)", "(3, -4)", "was changed to"),
    ("rs", "#[test]", "#[test]\n#[should_panic]", "now skipped"),
    ("rs", "#[test]\n", "", "no longer a test"),
    ("java", "0.01", "10", "was changed to"),
    ("java", ', "3,4"', "", "was removed"),
    ("java", "  @Param", "  @Disabled\n  @Param", "now skipped"),
    ("json", '"out": 4', '"out": 5', "was changed or removed"),
]


def weakened(suffix, old, new):
    before = FILES[suffix]
    assert old in before
    versions = {f"tests/a.{suffix}": (before.encode(), before.replace(old, new).encode())}
    return [finding.message for finding in compare(versions).weakened]


@pytest.mark.parametrize(("suffix", "old", "new"), WELCOME)
def test_tests_may_grow_and_be_tidied(suffix, old, new):
    assert weakened(suffix, old, new) == []


@pytest.mark.parametrize(("suffix", "old", "new", "told"), WEAKENING)
def test_a_weakened_test_is_named(suffix, old, new, told):
    assert told in " ".join(weakened(suffix, old, new))


def test_tests_may_move_to_another_file_and_are_not_counted_as_lost():
    edits = compare({"test_a.py": (PYTHON.encode(), b""), "test_b.py": (b"", PYTHON.encode())})
    assert edits.weakened == []


def test_a_finding_stands_at_the_line_of_the_edit():
    after = PYTHON.replace("< TOLERANCE", "< 99")
    (finding,) = compare({"test_a.py": (PYTHON.encode(), after.encode())}).weakened
    assert (finding.location.line, finding.location.symbol) == (19, "test_close")


def test_a_new_file_may_have_a_build_tag():
    assert compare({"a_test.go": (b"", b"//go:build go1.18\n\n" + GO.encode())}).weakened == []


def test_data_may_move_and_what_is_removed_is_one_finding_for_its_folder():
    moved = {"tests/a/1.json": (b"1", b""), "tests/b/1.json": (b"", b"1")}
    removed = {f"tests/c/{number}.json": (b"[%d]" % number, b"") for number in range(9)}
    (finding,) = compare(moved | removed).weakened
    assert "tests/c/0.json" in finding.message
    assert "8 more" in finding.message


@pytest.mark.parametrize(("reports", "asserts"), [("Errorf", True), ("Logf", False)])
def test_a_test_asserts_through_its_helpers_only_if_one_of_them_does(reports, asserts):
    inner = f'func inner(t *testing.T) {{ if Step(1) != 2 {{ t.{reports}("no") }} }}\n'
    code = (
        "package a\nfunc TestA(t *testing.T) { outer(t) }\nfunc outer(t *testing.T) { inner(t) }\n"
    )
    units = outline((code + inner).encode(), language_of("a_test.go"))
    assert bool(units["::TestA"].checks) == asserts


def count_rows(path, code, test):
    checks = outline(code.encode(), language_of(path))[test].checks
    return [check.kind for check in checks].count("row")


@pytest.mark.parametrize(
    ("name", "use", "is_table"),
    [
        ("rows", "for row in rows: run(row)", True),
        ("rows", "for row in rows.values(): run(row)", True),
        ("self.rows", "for row in self.rows: run(row)", True),
        ("rows", "run(pytest.mark.parametrize('a, b', rows))", True),
        ("rows", "for row in rows_of(1): run(row)", False),
        ("rows", "for row in other.rows: run(row)", False),
        ("put", "run(input(), put)", False),
    ],
)
def test_a_variable_is_a_table_only_where_tests_are_run_for_its_rows(name, use, is_table):
    code = f"def test_it(self):\n    {name} = [(1, 2), (3, 4)]\n    {use}\n    assert done()\n"
    assert count_rows("test_a.py", code, "::test_it") == (2 if is_table else 0)


@pytest.mark.parametrize(
    ("name", "loop", "is_table"),
    [
        ("rows", "rows.forEach(run)", True),
        ("rows", "this.rows.forEach(run)", True),
        ("this.#rows", "for (const row of this.#rows) run(row)", True),
        ("rows", "rows.valid.forEach(run)", False),
    ],
)
def test_a_script_has_a_table_only_where_it_loops_over_that_very_name(name, loop, is_table):
    code = f"it('a', () => {{ {name} = [[1, 2], [3, 4]]; {loop}; expect(done()).toBe(1); }});"
    assert count_rows("a.test.js", code, "::a") == (2 if is_table else 0)
