import pytest
from playwright.sync_api import expect

from tests.support import agentsam_json, write_files
from tests.support.tasks import FIXED, IS_FIXED

pytestmark = pytest.mark.slow


def test_a_check_is_shown_with_its_gate(studio, tmp_path):
    write_files(tmp_path / "project", {"calc.py": FIXED})
    result = agentsam_json("check", "--gate", IS_FIXED, cwd=tmp_path / "project")
    studio.open(f"runs/{result['runId']}")
    expect(studio.page.locator("main")).to_contain_text("Check the working tree against main")
    expect(studio.page.locator("main")).to_contain_text(f"{IS_FIXED}: exit status 0")
