"""Every page, on a project in which much has happened."""

import pytest
from playwright.sync_api import expect

from tests.studio import sample
from tests.support.tasks import PYTEST

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def studio(browser, tmp_path_factory):
    with sample.populated(browser, tmp_path_factory.mktemp("sample"), PYTEST) as (studio, pages):
        studio.pages = pages
        yield studio


def test_every_page_fits_its_window_and_passes_axe_in_each_look(studio):
    overflow = "document.documentElement.scrollWidth - innerWidth"
    for look in sample.LOOKS:
        for name in sample.tour(studio, studio.pages, look):
            assert studio.violations() == [], (name, look)
            assert studio.page.evaluate(overflow) <= 0, (name, look)


def test_a_review_puts_findings_at_their_lines_and_the_score_apart(studio):
    studio.open(studio.pages["review"][0])
    expect(studio.page.locator("[data-line='13'] + .finding")).to_be_visible()
    expect(studio.file("stats.py")).to_contain_text("IndexError")
    expect(studio.card("The proof")).to_contain_text("test_an_even_count fails without")
    expect(studio.file("tests/test_stats.py")).to_contain_text("def test_an_even_count")
    expect(studio.card("Advisory")).to_contain_text("Score 1.00")
    expect(studio.card("Hard gates")).not_to_contain_text("A reviewer finds it clear")
    studio.page.get_by_role("combobox", name="Show").select_option(label="First version")
    expect(studio.card("Hard gates")).to_contain_text(
        "FAILED tests/test_stats.py::test_an_odd_count"
    )

    studio.tab("Knowledge")
    offered = studio.card("What was retrieved").get_by_role("listitem").filter(has_text="Changed")
    expect(offered.last).to_contain_text("stats.py")
    studio.open(studio.pages["screenshots"][0])
    pictures = studio.card("Screenshots").locator("img")
    expect(pictures).to_have_count(2)
    expect(pictures.last).to_have_js_property("naturalWidth", 600)


def test_a_conflict_and_a_promotion_are_decided_where_they_are_shown(studio):
    studio.open("")
    studio.page.get_by_role("link", name="Compare the sides").click()
    expect(studio.card("Your feedback")).to_be_visible()
    exact = studio.page.locator(".side", has_text="* 1.0 /")
    exact.get_by_role("button", name="Keep this side").click()
    expect(exact).to_contain_text("Stands, by a person's choice")

    studio.open("promotions")
    studio.press("Approve")
    expect(studio.page.locator(".announcement")).to_have_text("Promoted.")
    preset = studio.root / "agentsam-catalog/presets/ours.yaml"
    assert preset.read_text() == sample.PRESET.format(2)
