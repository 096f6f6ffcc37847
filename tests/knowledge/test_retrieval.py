import pytest

from agentsam import AgentsamError
from agentsam.control import knowledge
from agentsam.knowledge import Repository
from agentsam.system.project import Project
from tests.support import make_repository, write_files


def found(root, question, **options):
    repository = Repository(root)
    repository.index()
    return repository.retrieve(question, **options).evidence


def paths(root, question, **options):
    return list(dict.fromkeys(item.path for item in found(root, question, **options)))


def test_a_symbol_comes_first_with_the_lines_that_define_it(shop):
    write_files(shop, {"shop/report.py": "print(checkout_total, checkout_total, checkout_total)\n"})
    best = found(shop, "checkoutTotal")[0]
    assert (best.path, best.lane, best.symbol) == ("shop/cart.py", "exact", "checkout_total")
    lines = (shop / best.path).read_text().splitlines()
    assert best.text.splitlines() == lines[best.start_line - 1 : best.end_line]


def test_a_named_file_brings_its_imports_tests_and_manifest(shop):
    reasons = {item.path: item.reason for item in found(shop, "cart.py")}
    assert next(iter(reasons)) == "shop/cart.py"
    assert reasons["shop/prices.py"] == "imported by shop/cart.py"
    assert reasons["tests/test_cart.py"] == "tests shop/cart.py"
    assert reasons["pyproject.toml"] == "the manifest of shop/cart.py"
    importers = {item.path: item.reason for item in found(shop, "shop/prices.py")}
    assert importers["shop/cart.py"] == "imports shop/prices.py"


def test_a_trace_from_another_machine_leads_to_its_line(shop):
    trace = 'Traceback:\n  File "C:\\build\\shop\\cart.py", line 9, in <module>\nTypeError: bad'
    best = found(shop, trace)[0]
    assert (best.path, best.symbol) == ("shop/cart.py", "checkout_total")


def test_source_outranks_tests_docs_and_compiled_copies(tmp_path):
    text = "export function parseHeader(line) { return line.split(':') }\n"
    names = ["docs/header.md", "test/header.test.ts", "lib/header.js", "src/header.ts"]
    write_files(tmp_path, dict.fromkeys(names, text))
    assert paths(tmp_path, "parsing of headers")[0] == "src/header.ts"


def test_any_text_is_a_valid_question(shop):
    write_files(shop, {"说明.md": "计算购物车的总价\n", "ru.md": "Расчёт СКИДКИ\n"})
    repository = Repository(shop)
    for question in (
        "",
        " ",
        '"',
        "a AND (b* NEAR/2 ^c:",
        "\0",
        "\ud800",
        "../..",
        "'; --",
        "x.py:0",
    ):
        assert repository.retrieve(question).receipt["outcome"] == "READY"
    assert repository.retrieve('"discount" OR NOT*').evidence[0].path == "shop/prices.py"
    assert repository.retrieve("购物车").evidence[0].path == "说明.md"
    assert repository.retrieve("скидки").evidence[0].path == "ru.md"
    assert repository.retrieve("a/b." * 300_000 + " hungry").evidence[0].path == "shop/pets.py"


@pytest.mark.parametrize("size", [0, 30, 300, 3000])
def test_a_packet_keeps_its_bound_and_its_receipt_agrees(tmp_path, size):
    write_files(tmp_path, {f"{n}.py": f"größe = {n}\n" * 60 for n in range(9)})
    packet = Repository(tmp_path).retrieve("größe", max_bytes=size)
    injected = sum(len(item.text.encode()) for item in packet.evidence)
    assert size / 2 <= injected <= size
    assert packet.receipt["bytesInjected"] == injected
    assert packet.receipt["evidenceRefs"] == [item.ref for item in packet.evidence]
    assert all(e.end_line - e.start_line == e.text.count("\n") for e in packet.evidence)


def test_a_key_in_the_code_is_not_handed_on(shop):
    write_files(shop, {"client.py": f"mailer_key = 'sk-{'a1' * 15}'\n"})
    assert found(shop, "mailer_key")[0].text == "mailer_key = '[redacted]'"


def test_a_note_is_given_when_it_bears_on_the_question(shop):
    project = Project(shop)
    note = knowledge.add_note(project, "Rounding follows the tax office.", ["shop/prices.py"])
    assert paths(shop, "tax rounding") == ["shop/prices.py", note["id"]]
    assert note["id"] in paths(shop, "discount")
    assert note["id"] not in paths(shop, "hungry dog")
    for file in (shop / ".git/agentsam/knowledge").glob("index-*"):
        file.unlink()
    assert note["id"] in paths(shop, "tax rounding")
    knowledge.remove_note(project, note["id"])
    assert not paths(shop, "tax rounding")


def test_a_related_repository_is_asked_only_when_the_question_calls_for_it(tmp_path):
    files = {"ledger.py": "def discount(): ...\n\n\ndef settle_invoice(): ...\n"}
    make_repository(tmp_path / "billing", files)
    settings = '[knowledge.related]\nbilling = "../billing"\nlost = "../lost"\n'
    root = make_repository(
        tmp_path / "app", {"a.py": "def discount(): ...", "agentsam.toml": settings}
    )
    assert "../billing/ledger.py" not in paths(root, "discount")
    assert not (tmp_path / "billing/.git/agentsam").exists()
    assert "../billing/ledger.py" in paths(root, "discount in Billing")
    packet = Repository(root).retrieve("settle an invoice")
    assert [item.lane for item in packet.evidence] == ["related"]
    assert "lost is not a folder" in packet.receipt["warnings"][0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('api_key = "hunter2"', "unknown key 'api_key'"),
        ('api_key_env = "sk-hunter2"', "name of a variable"),
        ('base_url = "http://me:hunter2@127.0.0.1/v1"', "no credentials"),
        ('backend = "vectorize"', "needs vectorize_index"),
    ],
)
def test_bad_settings_are_refused_without_repeating_a_credential(tmp_path, line, message):
    section = '[knowledge.semantic]\nprovider = "fastembed"\nmodel = "m"\ndimensions = 8\n'
    write_files(tmp_path, {"agentsam.toml": section + line})
    with pytest.raises(AgentsamError, match=message) as refusal:
        Repository(tmp_path).index(embed=False)
    assert "hunter2" not in refusal.value.message


@pytest.mark.parametrize("question", ["RingBuffer", "ring buffer overwrite oldest"])
def test_a_leading_class_comes_with_its_body_and_no_line_comes_twice(tmp_path, question):
    ring = (
        "class RingBuffer:\n    size = 8\n\n    def push(self): ...\n\n"
        "    def overwrite_oldest(self): ..."
    )
    write_files(tmp_path, {"a.py": f"import os\n\n\n{ring}\n\n\ndef other(): ...\n"})
    assert [(e.start_line, e.end_line, e.text) for e in found(tmp_path, question)] == [(4, 9, ring)]


def test_dist_holds_built_scripts_but_is_also_the_name_of_a_package(tmp_path):
    names = ["dist/a.js", "examples/a.rs", "src/dist/a.rs"]
    make_repository(tmp_path, dict.fromkeys(names, "// manifest checksum\n"))
    assert paths(tmp_path, "manifest checksum") == names[::-1]
