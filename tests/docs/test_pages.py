"""What the README and the pages under docs/ show is accepted by the product."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest

from agentsam.agents.spec import agent_settings
from agentsam.cli.main import COMMANDS
from agentsam.contracts.task import Task
from agentsam.engine.settings import load_policies
from agentsam.engine.transports.settings import TransportSettings
from agentsam.forges.settings import ForgeSettings
from agentsam.knowledge.settings import Settings as KnowledgeSettings
from agentsam.runtimes.settings import runtime_settings
from agentsam.server.settings import ServerSettings
from agentsam.system.authored_files import AuthoredFile
from agentsam.system.project import Project
from agentsam.work.compile.settings import named_commands, task_settings
from agentsam.work.compile.validation import checked_graph
from tests.compatibility.surface import commands, options
from tests.docs import transcripts
from tests.support import agentsam, make_repository
from tests.support.tasks import CALCULATOR

TOP = Path(__file__).parents[2]
PAGES = [TOP / "README.md", *sorted((TOP / "docs").rglob("*.md"))]


def blocks(language, starting=""):
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in PAGES
        if str(page.relative_to(TOP)).removeprefix("docs/") not in transcripts.PAGES
        for number, text in enumerate(re.findall(f"(?s)```{language}\n(.*?)```", page.read_text()))
        if re.match(starting, text)
    ]


@pytest.mark.parametrize("text", blocks("yaml", "objective:"))
def test_a_task_compiles(tmp_path, text):
    (tmp_path / "task.yaml").write_text(text)
    file = AuthoredFile.read(tmp_path / "task.yaml")
    assert checked_graph(file.parse(Task), file.place).nodes


@pytest.mark.parametrize("text", blocks("toml"))
def test_settings_are_accepted(tmp_path, text):
    (tmp_path / "agentsam.toml").write_text(text)
    project = Project(tmp_path)
    for read in (agent_settings, named_commands, runtime_settings, task_settings):
        read(project)
    load_policies(project, {})
    sections = {
        "forge": ForgeSettings,
        "knowledge": KnowledgeSettings,
        "server": ServerSettings,
        "transport": TransportSettings,
    }
    for name in sections.keys() & project.settings.keys():
        project.section(name, sections[name])
    assert project.settings


@pytest.mark.parametrize("text", blocks("python", "(?!.*await)"))
def test_a_program_runs(tmp_path, monkeypatch, text):
    monkeypatch.chdir(make_repository(tmp_path, CALCULATOR | {"example.py": text}))
    names = runpy.run_path("example.py")
    assert names
    if "app" in names:
        names["app"].close()


def examples_in_help():
    opening = agentsam("--help", cwd=TOP).stdout.partition("Options:")[0]
    return re.findall(r"(?m)^ +(agentsam .*)", opening)


def test_help_opens_with_examples():
    assert examples_in_help()[0] == "agentsam check"


def test_every_command_and_flag_that_is_shown_exists():
    known = dict(commands())
    text = "\n".join(page.read_text().replace("\\\n", "") for page in PAGES)
    text = "\n".join([text, *examples_in_help()])
    arguments = r'(?:"[^"\n]*"|[^`#\n&>])*'
    lines = re.findall(rf"(?m)(?:^|[`$|] ?)(agentsam (?:{'|'.join(COMMANDS)})\b{arguments})", text)
    assert len(lines) > 50
    for line in lines:
        words = [word.strip("[].") for word in shlex.split(line)]
        path = max((path for path in known if words[: len(path.split())] == path.split()), key=len)
        rest = words[len(path.split()) :]
        is_group = hasattr(known[path], "list_commands")
        assert not (is_group and rest and re.fullmatch("[a-z]+", rest[0])), line
        flags = {*options(known[path]), "--help"}
        assert {word for word in rest if re.fullmatch("--[a-z-]+", word)} <= flags, line


def test_every_link_leads_somewhere_and_the_readme_leads_to_every_page():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
                assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
    assert all(f"({page.relative_to(TOP)})" in PAGES[0].read_text() for page in PAGES[1:])


def test_the_architecture_page_names_real_files_and_the_real_layers():
    text = (TOP / "docs/concepts/architecture.md").read_text()
    paths = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", text)
    assert len(paths) > 30
    for path in paths:
        assert (TOP / path).exists() or (TOP / "src/agentsam" / path).exists(), path
    rows = re.findall(r"(?m)^\| (`.*?`) \|", text.partition("## One mechanism")[0])
    contracts = tomllib.loads((TOP / "pyproject.toml").read_text())["tool"]["importlinter"]
    layers = contracts["contracts"][0]["layers"]
    assert [re.findall(r"\w+", row) for row in rows] == [row.split(" | ") for row in layers]


def test_nothing_says_to_install_agentsam_by_its_public_name():
    """That name in a public index is not ours, so a user would get somebody else's code."""
    top = Path(__file__).parents[2]
    by_name = re.compile(
        r"(?:install|uvx|pipx run)(?: -\S+)* ['\"]?agentsam\b(?! @|/)|agentsam\[[a-z{]"
    )
    patterns = "*.md", "docs/**/*.md", "examples/**/*.md", "src/**/*.py", "src/**/*.md"
    files = [file for pattern in patterns for file in top.glob(pattern)]
    assert top / "docs/reference/deployment.md" in files
    assert [file for file in files if by_name.search(file.read_text())] == []
