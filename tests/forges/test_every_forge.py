"""One suite for each forge: a real Gitea, and the stand-in for GitHub."""

import time

import pytest

from agentsam.contracts.errors import AgentsamError
from agentsam.forges import branches
from agentsam.forges.access import connect, find_token, require_token
from agentsam.forges.forge import signature_of
from agentsam.forges.locating import github_api, issue_number, locate
from agentsam.forges.records import ForgeRepository
from agentsam.system.project import Project
from tests.support import eventually, git, make_repository, write_files
from tests.support.tasks import FIXED

only_github = pytest.mark.parametrize("site", ["github"], indirect=True)
BRANCH = "agentsam/fix"


@pytest.fixture
def forge(hosted):
    project = Project(hosted.root)
    with connect(project, locate(project)) as forge:
        yield forge


def commit(hosted, files):
    write_files(hosted.root, files)
    git(hosted.root, "add", "-A")
    git(hosted.root, "commit", "-q", "-m", "Ours")
    return git(hosted.root, "rev-parse", "HEAD").strip()


@pytest.fixture
def pull(hosted, forge):
    ours = commit(hosted, {"calc.py": FIXED})
    assert branches.push(Project(hosted.root), forge.repository, ours, BRANCH)
    return forge.open_pull(BRANCH, "main", "Fix", "Because")


def test_an_issue_comes_with_all_its_comments(site, forge):
    assert (forge.repository.kind, forge.repository.name) == (site.kind, site.name)
    number = site.open_issue("stranger", "Größe", "")
    for index in range(55):
        site.comment("reviewer", number, f"Word {index}")
    issue = forge.issue(number)
    assert (issue.title, issue.body, issue.author) == ("Größe", "", "stranger")
    assert [comment.body for comment in issue.comments] == [f"Word {n}" for n in range(55)]
    assert forge.default_branch() == "main"
    with pytest.raises(AgentsamError, match="has no issue 99"):
        forge.issue(99)


def test_a_branch_gets_one_pull_request_even_after_it_has_ended(site, forge, pull):
    assert (pull.state, pull.base_branch) == ("open", "main")
    assert forge.open_pull(BRANCH, "main", "Fix", "Again").number == pull.number
    with pytest.raises(AgentsamError, match="is a pull request"):
        forge.issue(pull.number)
    site.close_pull(pull.number)
    assert forge.open_pull(BRANCH, "main", "Fix", "Again").state == "closed"
    assert len(site.pulls()) == 1


def test_a_conflict_and_a_merge_are_seen(hosted, site, forge, pull):
    moved = hosted.reviewer_pushes("main", {"calc.py": "def add(a, b):\n    return 0\n"})
    eventually(lambda: (now := forge.pull(pull.number)).may_conflict and now.base == moved)
    hosted.reviewer_pushes("main", {"calc.py": FIXED})
    site.merge(pull.number)
    assert forge.pull(pull.number).state == "merged"


def test_checks_are_the_latest_of_each_name(site, forge, pull):
    assert forge.checks(pull.head) == []
    for name, passed in (("lint", False), ("types", True), ("unit", False), ("lint", True)):
        site.report(pull.head, name, passed, f"About {name}")
    checks = {check.name: check for check in forge.checks(pull.head)}
    assert {n: c.status for n, c in checks.items()} == {
        "lint": "pass",
        "types": "pass",
        "unit": "fail",
    }
    details = forge.details(checks["unit"])
    assert "About unit" in details
    if site.kind == "github":
        assert details.endswith("calc.py:2: Here\nSet up\nThe log's last words\n")


@only_github
def test_a_fine_grained_token_sees_the_jobs_of_actions(site, forge, pull):
    site.is_fine_grained = True
    site.report(pull.head, "unit", False)
    (check,) = forge.checks(pull.head)
    assert (check.name, check.status) == ("unit", "fail")
    assert "The log's last words" in forge.details(check)


def test_reviews_are_read_and_answered_once_on_their_line(site, forge, pull):
    site.review("reviewer", pull.number, "REQUEST_CHANGES", "Not yet", [("calc.py", 2, "Why?")])
    site.review("owner", pull.number, "APPROVE", "Fine by me")
    site.review("stranger", pull.number, "PENDING", "Draft", [("calc.py", 1, "Unsent")])
    site.comment("stranger", pull.number, "Hello")
    comments = {comment.body: comment for comment in forge.comments(pull.number)}
    assert comments.keys() == {"Not yet", "Why?", "Hello"}
    for _ in range(2):
        forge.say(pull.number, "one", "Because.", comments["Why?"])
        forge.say(pull.number, "two", "Done.", comments["Not yet"])
    ours = [comment for comment in forge.comments(pull.number) if signature_of(comment)]
    assert sorted((signature_of(c), c.path, c.line) for c in ours) == [
        ("one", "calc.py", 2),
        ("two", None, None),
    ]
    site.comment("reviewer", pull.number, f"> {ours[0].body}\n\nNo.")
    assert len([c for c in forge.comments(pull.number) if signature_of(c)]) == 2


def test_who_may_write(forge):
    people = ("owner", "reviewer", "stranger", "nobody-at-all", "ci[bot]", "")
    assert [user for user in people if forge.may_write(user)] == ["owner", "reviewer"]


def test_a_push_never_forces_a_persons_commit_away(hosted, forge, pull):
    project, refs = Project(hosted.root), git(hosted.root, "for-each-ref", "refs/remotes")
    theirs = hosted.reviewer_pushes(BRANCH, {"theirs.txt": "x"})
    assert not branches.push(project, forge.repository, commit(hosted, {"ours.txt": "x"}), BRANCH)
    assert branches.fetch(project, forge.repository, BRANCH) == theirs
    assert git(hosted.root, "show", f"{theirs}:theirs.txt") == "x"
    assert git(hosted.root, "for-each-ref", "refs/remotes") == refs
    assert branches.fetch(project, forge.repository, "absent") is None


def test_a_wrong_token_is_named_but_not_shown(hosted, site, monkeypatch):
    monkeypatch.setenv(*site.variables, "wrong-token-value")
    project = Project(hosted.root)
    with connect(project, locate(project)) as forge, pytest.raises(AgentsamError) as caught:
        forge.default_branch()
    assert caught.value.code == "permission_denied"
    assert "wrong-token-value" not in caught.value.message


@only_github
def test_what_has_not_changed_is_asked_for_conditionally_by_a_new_client(hosted, site, forge, pull):
    for index in range(3):
        site.comment("reviewer", pull.number, f"Word {index}")
    before = forge.comments(pull.number)
    site.requests.clear()
    with connect(Project(hosted.root), forge.repository) as later:
        assert later.comments(pull.number) == before
    assert {status for *_, status in site.requests} == {304}


@only_github
def test_a_page_behind_a_full_and_unchanged_one_is_found(site, forge, pull):
    for index in range(50):
        site.comment("reviewer", pull.number, f"Word {index}")
    assert len(forge.comments(pull.number)) == 50
    site.comment("reviewer", pull.number, "One more")
    assert len(forge.comments(pull.number)) == 51


@only_github
def test_rate_limits_say_how_long_to_wait(site, forge):
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 900)}
    site.refusals = [(403, spent), (403, {"Retry-After": "7"}), (429, {}), (502, {}), (403, {})]
    errors = []
    while site.refusals:
        with pytest.raises(AgentsamError) as caught:
            forge.default_branch()
        errors.append(caught.value)
    assert [e.retry_class for e in errors] == ["transient"] * 4 + ["terminal"]
    assert [e.retry_after for e in errors[:3]] == [pytest.approx(900, abs=60), 7, 60]


@pytest.mark.parametrize(
    ("url", "site"),
    [
        ("git@github.com:Ada/calc.js.git", "https://github.com"),
        ("ssh://git@ssh.github.com:443/Ada/calc.js", "https://github.com"),
        ("https://ada:secret@github.com/Ada/calc.js.git/", "https://github.com"),
        ("ssh://git@code.invalid:2222/Ada/calc.js.git", "https://code.invalid"),
        ("http://a:secret@code.invalid:3000/git/Ada/calc.js.git", "http://code.invalid:3000/git"),
    ],
)
def test_the_forge_is_found_from_the_remote(tmp_path, url, site):
    kind = "github" if "github" in url else "gitea"
    settings = '[forge]\nkind = "gitea"\n' if kind == "gitea" else ""
    git(make_repository(tmp_path, {"agentsam.toml": settings}), "remote", "add", "origin", url)
    assert locate(Project(tmp_path)) == ForgeRepository(kind, site, "Ada/calc.js", "origin")


def test_an_issue_must_be_the_repositorys_own():
    repository = ForgeRepository("github", "https://github.com", "Ada/calc", "origin")
    url = "https://github.com/Ada/calc/issues/12"
    for reference in ("12", "#12", "ada/calc#12", url, f"{url}#issuecomment-3"):
        assert issue_number(repository, reference) == 12
    for reference in ("", "twelve", "0", "bob/calc#12", url.replace("github.com", "a.invalid")):
        with pytest.raises(AgentsamError, match="is not an issue"):
            issue_number(repository, reference)


def test_a_token_goes_only_to_its_own_server_and_gh_is_asked(tmp_path, monkeypatch):
    for name in ("GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("GITHUB_TOKEN", "for-github-com")
    other = ForgeRepository("github", "https://code.invalid", "a/b", "origin")
    with pytest.raises(AgentsamError, match=r"TOKEN and GH_HOST=code.invalid, or run `gh auth"):
        require_token(other)
    # As the real one does, it prefers the variable, whatever the host.
    (tmp_path / "gh").write_text('#!/bin/sh\necho "${GH_ENTERPRISE_TOKEN:-for-$4}"\n')
    (tmp_path / "gh").chmod(0o755)
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "for-another-server")
    assert require_token(other) == "for-code.invalid"
    assert find_token(ForgeRepository("github", "http://code.invalid", "a/b", "origin")) is None


@pytest.mark.parametrize(
    ("kind", "token", "host"),
    [
        ("gitea", "GITEA_TOKEN", "GITEA_HOST"),
        ("gitea", "FORGEJO_TOKEN", "GITEA_HOST"),
        ("github", "GH_ENTERPRISE_TOKEN", "GH_HOST"),
        ("github", "GITHUB_ENTERPRISE_TOKEN", "GH_HOST"),
    ],
)
def test_a_token_goes_only_to_the_host_that_is_named_with_it(
    tmp_path, monkeypatch, kind, token, host
):
    def at(site):
        return ForgeRepository(kind, site, "a/b", "origin")

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv(token, "ours")
    monkeypatch.delenv(host, raising=False)
    with pytest.raises(AgentsamError, match=f"{token} is sent only .* set {host}=code.invalid"):
        require_token(at("https://code.invalid"))
    for spelling in ("code.invalid", " Code.Invalid:443", "https://code.invalid/git/"):
        monkeypatch.setenv(host, spelling)
        assert find_token(at("https://code.invalid/git")) == "ours"
    for other in (
        "http://code.invalid",
        "https://code.invalid:8443",
        "https://code.invalid.other.invalid",
        "https://code.invalid@other.invalid",
    ):
        assert find_token(at(other)) is None


@only_github
def test_another_branchs_pull_request_is_not_taken_for_ours(hosted, site, forge, pull):
    site.drops_filters = True
    assert branches.push(Project(hosted.root), forge.repository, pull.head, "agentsam/other")
    assert forge.open_pull("agentsam/other", "main", "Other", "").number != pull.number


def test_the_settings_of_a_repository_that_was_only_named_do_not_move_its_forge(tmp_path):
    settings = '[forge]\nkind = "gitea"\nurl = "https://elsewhere.invalid"\n'
    project = Project(make_repository(tmp_path, {"agentsam.toml": settings}))
    assert locate(project, "https://code.invalid/Ada/calc.git").site == "https://code.invalid"


@pytest.mark.slow
@pytest.mark.parametrize("site", ["gitea"], indirect=True)
def test_who_may_write_in_an_organisation(site, tmp_path):
    call, name = site.server.call, site.name.replace("/", "-")

    def add_team(access, *members):
        units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), access)
        team = {"name": access, "includes_all_repositories": True, "units_map": units}
        number = call("admin", "POST", f"/orgs/{name}/teams", team)["id"]
        for member in members:
            call("admin", "PUT", f"/teams/{number}/members/{member}")

    call("admin", "POST", "/orgs", {"username": name})
    call("admin", "POST", f"/orgs/{name}/repos", {"name": "project"})
    add_team("write", "bot", "reviewer")
    repository = ForgeRepository("gitea", site.url, f"{name}/project", "origin")
    with connect(Project(make_repository(tmp_path, {"README": ""})), repository) as forge:
        assert (forge.may_write("reviewer"), forge.may_write("stranger")) == (True, False)
        add_team("read", "stranger")
        assert not forge.may_write("stranger")


@pytest.mark.parametrize(
    ("site", "api"),
    [
        ("https://github.com", "https://api.github.com"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://git.example/acme.ghe.com", "https://git.example/acme.ghe.com/api/v3"),
    ],
)
def test_each_kind_of_github_has_its_api_at_its_own_address(site, api):
    assert github_api(site) == api
