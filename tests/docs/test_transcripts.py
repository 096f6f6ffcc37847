"""The pages that a reader types along with show the output that the reader gets."""

import pytest

from tests.docs.transcripts import DOCS, PAGES, Reader, steady
from tests.support import require_program


@pytest.mark.parametrize("name", PAGES)
def test_the_commands_print_what_the_page_shows(tmp_path, name):
    shown = (DOCS / name).read_text()
    if "bubblewrap" in shown:
        require_program("bwrap")
    assert "```console\n$ " in shown
    real = Reader(tmp_path).follow(shown)
    assert steady(real) == steady(shown), "run python -m tests.docs.transcripts, and reread it"
