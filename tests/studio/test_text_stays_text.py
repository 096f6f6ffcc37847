import shlex

import pytest
from playwright.sync_api import Error, expect

from tests.support.server import TOKEN
from tests.support.tasks import shell, write

pytestmark = pytest.mark.slow


def markup(name):
    return f"<img id={name} src=x onerror=window.ran=1>"


def test_markup_in_an_objective_a_file_name_and_tool_output_is_shown_as_typed(studio):
    page, main = studio.page, studio.page.get_by_role("main")
    objective, name, content, output, said = map(markup, "abcde")
    studio.model.write(write(name, content), shell(f"echo '{markup('x')}' | sed s/=x/=d/"), said)
    run_id = studio.start(objective, gates=[f"cat {shlex.quote(name)}"], approve=True)

    def shows(*texts):
        for text in texts:
            expect(main).to_contain_text(text)
        assert page.locator("img[src=x]").count() == 0 and not page.evaluate("window.ran")

    shows(objective, name)
    studio.open(f"runs/{run_id}")
    page.locator(".story summary", has_text="sed s/").click()
    shows(objective, name, output, said)
    for tab, texts in [
        ("Review", [name, content, said]),
        ("Events", [name]),
        ("Receipt", [objective]),
    ]:
        studio.tab(tab)
        expect(page.locator(".tabs [aria-current]")).to_contain_text(tab)
        shows(*texts)


def test_coloured_code_is_exactly_its_text(studio):
    lines = [markup("a"), '<script>const s = "</span>&amp;\'" // é😀', "window.ran = 1</script>"]
    studio.model.write(write("page.html", "\n".join(lines) + "\n"))
    run_id = studio.start("Write it", gates=["test -f page.html"], approve=True)
    studio.open(f"runs/{run_id}/review")
    expect(studio.page.locator(".hljs-keyword")).to_have_text("const")
    assert studio.page.locator(".row .text").all_text_contents() == lines
    assert not studio.page.evaluate("window.ran")


def test_the_policy_refuses_markup_even_from_studios_own_script(studio):
    with pytest.raises(Error, match="TrustedHTML"):
        studio.page.evaluate("text => document.body.innerHTML = text", markup("a"))
    expect(studio.page.get_by_role("main")).to_be_visible()
    assert "TrustedHTML" in studio.complaints.pop()


@pytest.mark.parametrize("media_type", ["text/html", "image/svg+xml"])
def test_an_artifact_cannot_run_script_in_studios_origin(studio, media_type):
    page = studio.page
    text = '<svg xmlns="http://www.w3.org/2000/svg"><script>localStorage.ran = 1</script></svg>'
    run_id = studio.until(studio.app.start("keep", "page", text, media_type), "completed")
    studio.open(f"runs/{run_id}/receipt")
    studio.card("Artifacts").get_by_text("page").click()
    expect(studio.card("Artifacts")).to_contain_text(text)

    visitor = studio.context.new_page()
    visitor.set_extra_http_headers({"Authorization": f"Bearer {TOKEN}"})
    with visitor.expect_download(), pytest.raises(Error, match="Download is starting"):
        visitor.goto(f"{studio.server.url}/v1/runs/{run_id}/artifacts/page")
    assert page.evaluate("localStorage.ran") is None
