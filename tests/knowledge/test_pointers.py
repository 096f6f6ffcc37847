import pytest

from agentsam.knowledge import Repository
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.retrieval import Retrieval
from agentsam.system.project import Project
from tests.support import make_repository


@pytest.mark.parametrize("quoted", [0, 1 / 3])
def test_pointers_name_the_same_files_in_under_half_the_bytes(tmp_path, quoted):
    body = "".join(f"    total += price * {number}\n" for number in range(40))
    files = {f"shop/m{n}.py": f"def discount_{n}(price, total):\n{body}" for n in range(8)}
    root = make_repository(tmp_path / "repo", files)
    Repository(root).index()
    checkout = IndexedFolder(Project(root))
    checkout.memories.add(
        "note", "A discount is never above the price.", [], about="discount price"
    )
    with checkout.reading() as generation:
        whole, short = (
            Retrieval(checkout, generation, "discount price").packet(
                20, 8000, {}, in_run=True, quoted=share
            )
            for share in (1, quoted)
        )
    prompt = "\n".join(f"{ref.content_ref}\n{ref.content}" for ref in short.context())
    assert all(item.path in prompt for item in whole.evidence) and "never above" in prompt
    assert ("total +=" in prompt) == bool(quoted)
    assert short.receipt["bytesInjected"] < whole.receipt["bytesInjected"] / 2


def test_tests_do_not_crowd_out_the_code_that_they_test(tmp_path):
    case = "def test_parse_drops_partial_bytes_{0}():\n" + "    assert parse('{0}.5b') == {0}\n" * 9
    files = {f"tests/test_parse_{n}.py": case.format(n) for n in range(4)}
    root = make_repository(tmp_path / "repo", files | {"sizes.py": "def parse(text):\n    pass\n"})
    Repository(root).index()
    checkout = IndexedFolder(Project(root))
    question = "\n".join(
        f"tests/test_parse_{n}.py::test_parse_drops_partial_bytes_{n}" for n in range(4)
    )
    with checkout.reading() as generation:
        packet = Retrieval(checkout, generation, f"parse() rounds up\n{question}").packet(
            20, 8000, {}, quoted=1 / 3
        )
    assert [item.path for item in packet.evidence].index("sizes.py") > 2
    pasted = [item.path for item in packet.evidence if item.text]
    assert len(pasted) == 2 and "sizes.py" in pasted
