import pytest

from agentsam.runtimes.backends.ssh.hosts import Machine, editing_machines
from tests.support import make_repository, require_program
from tests.support.runtimes import podman_with_image, running_sshd


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def sshd():
    with running_sshd() as server:
        yield server


@pytest.fixture(scope="session")
def podman():
    with podman_with_image() as engine:
        yield engine


@pytest.fixture
def box(sshd):
    with editing_machines() as machines:
        machines["box"] = Machine("box", "box", ssh_config=sshd.config)
    return sshd


ELSEWHERE = [pytest.param(name, marks=pytest.mark.slow) for name in ("container", "box", "srt")]


@pytest.fixture(params=["local", "sandbox", *ELSEWHERE])
def runtime(request):
    if request.param == "sandbox":
        require_program("bwrap")
    if request.param == "srt":
        require_program("srt")
    if request.param == "box":
        request.getfixturevalue("box")
    return request.param


@pytest.fixture
def root(request, runtime, tmp_path):
    files = {".gitignore": "generated/\n.env\nvendor/\n", "a.txt": "one\n", "sub/b.txt": "two\n"}
    if runtime == "container":
        files["agentsam.toml"] = request.getfixturevalue("podman").settings
    return make_repository(tmp_path / "my repo, v2", files)
