import pytest

from tests.support import eventually, git, write_files
from tests.support.gitea import GiteaRepository
from tests.support.github import GitHubRepository
from tests.support.tasks import CALCULATOR, Sample


class Hosted(Sample):
    """A sample whose repository is on a forge, and a reviewer's clone of it."""

    def __init__(self, folder, site, settings=""):
        self.site = site
        super().__init__(
            folder, CALCULATOR | {"agentsam.toml": f"[forge]\n{site.settings}{settings}"}
        )
        git(self.root, "remote", "add", "origin", site.remote)
        git(self.root, "push", "-q", site.reviewers_remote, "main")
        eventually(site.has_commits)
        self.clone = self.folder / "reviewer"
        git(self.folder, "clone", "-q", site.reviewers_remote, self.clone)

    def reviewer_pushes(self, branch, files):
        git(self.clone, "fetch", "-q")
        git(self.clone, "checkout", "-q", "--detach", f"origin/{branch}")
        write_files(self.clone, files)
        git(self.clone, "add", "-A")
        git(self.clone, "commit", "-q", "-m", "By the reviewer")
        git(self.clone, "push", "-q", "origin", f"HEAD:refs/heads/{branch}")
        return git(self.clone, "rev-parse", "HEAD").strip()

    def on_forge(self, *arguments):
        git(self.clone, "fetch", "-q")
        return git(self.clone, *arguments)


@pytest.fixture(params=["github", pytest.param("gitea", marks=pytest.mark.slow)])
def site(request, tmp_path, monkeypatch):
    site = GitHubRepository(tmp_path / "github") if request.param == "github" else GiteaRepository()
    for name, value in site.variables.items():
        monkeypatch.setenv(name, value)
    yield site
    site.close()


@pytest.fixture
def make_hosted(site, tmp_path):
    made = []

    def make(settings=""):
        made.append(Hosted(tmp_path / "hosted", site, settings))
        return made[-1]

    yield make
    for sample in made:
        sample.close()


@pytest.fixture
def hosted(make_hosted):
    return make_hosted()
