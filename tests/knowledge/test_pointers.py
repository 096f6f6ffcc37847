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
