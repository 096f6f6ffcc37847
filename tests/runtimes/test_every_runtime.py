"""What holds wherever commands run."""

import asyncio
import random
import subprocess

import pytest

from agentsam.runtimes.workspace import Workspace
from agentsam.system import background
from agentsam.system.process import MAX_OUTPUT_BYTES
from agentsam.trees.snapshots import Snapshots
from tests.runtimes.sample import only, output_of, site_of, tree_files, workspace_on
from tests.support import eventually, git, write_files

pytestmark = pytest.mark.anyio


class Stubborn:
    """Children that ignore SIGTERM, one in a session of its own. Ids differ inside a sandbox, so
    they are found by the length of their sleep."""

    def __init__(self):
        self.sleep = f"sleep {random.randrange(10**7, 10**8)}"
        self.command = (
            f"trap '' TERM HUP; {self.sleep} & (setsid {self.sleep} &); printf 'so far\\n'"
        )

    def alive(self):
        listing = subprocess.check_output(["ps", "-eo", "args="], text=True)
        return listing.splitlines().count(self.sleep)

    async def until_started(self):
        await asyncio.to_thread(eventually, lambda: self.alive() == 2)


async def test_a_command_gets_input_and_files_and_its_edits_become_the_next_tree(root, runtime):
    write_files(root, {"a.txt": "dirty\n", "generated/version": "1.0\n", ".env": "KEY=1"})
    before = git(root, "status", "--porcelain", "--ignored")
    project, site = site_of(root, runtime)
    async with Workspace(project, site) as workspace:
        workspace.resolve("by-tool.txt").write_text("tool\n")
        ran = await workspace.run(
            'cat - a.txt by-tool.txt generated/version "$IN"; pwd; test -e .env && echo leaked;'
            ' echo oops >&2; echo reply >"$OUT"; ln -s /etc/passwd "$OUT.link"; rm sub/b.txt;'
            " printf 'x\\r\\n' >'new é'; chmod +x a.txt; echo 2 >generated/version; :>.env; exit 7",
            stdin=b"typed\n",
            env={"IN": "{exchange}/in", "OUT": "{exchange}/out"},
            files={"in": b"given\n"},
            collect=["out", "out.link", "absent"],
        )
        top = await workspace.directory()
        assert ran.exit_code == 7, ran.output
        assert ran.output.replace("oops\n", "") == f"typed\ndirty\ntool\n1.0\ngiven\n{top}\n"
        assert "oops" in ran.output
        assert ran.collected == {"out": b"reply\n"}
        assert workspace.resolve(f"{top}/new é").read_bytes() == b"x\r\n"
        tree = await workspace.snapshot()
        changes = Snapshots(project, "run").changes(site.start.tree, tree)
        assert {change.path: change.status for change in changes} == {
            "a.txt": "modified",
            "by-tool.txt": "added",
            "new é": "added",
            "sub/b.txt": "deleted",
        }
        await workspace.restore(site.start.tree)
        assert await output_of(workspace, "cat sub/b.txt; ls new* by-* 2>/dev/null; :") == "two"
        folder = workspace.path
    assert not folder.exists()
    assert (root / "generated/version").read_text() == "1.0\n"
    assert git(root, "status", "--porcelain", "--ignored").replace("!! .agentsam/\n", "") == before


async def test_no_descendant_outlives_an_end_a_timeout_or_a_cancel(root, runtime):
    children = Stubborn()
    async with workspace_on(root, runtime) as workspace:
        assert await output_of(workspace, children.command) == "so far"
        assert children.alive() == 0

        seen = bytearray()
        call = asyncio.create_task(
            workspace.run(f"{children.command}; wait", on_output=seen.extend)
        )
        await children.until_started()
        await asyncio.to_thread(eventually, lambda: seen)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        assert (children.alive(), seen) == (0, b"so far\n")

        # A busy machine may need longer to get as far as the first output.
        for seconds in (0.7, 3, 20):
            ran = await workspace.run(f": >partial; {children.command}; wait", timeout=seconds)
            assert (ran.timed_out, children.alive()) == (True, 0)
            if ran.output:
                break
        assert ran.output == "so far\n"
        assert workspace.resolve("partial").exists()


def test_everything_dies_with_a_killed_worker(root, runtime, request):
    children = Stubborn()
    argv, variables = workspace_on(root, runtime).detached_argv(f"{children.command}; wait")
    worker = subprocess.Popen(argv, env=variables, stdout=subprocess.DEVNULL)
    try:
        eventually(lambda: children.alive() == 2)
    finally:
        worker.kill()
        worker.wait()
    eventually(lambda: children.alive() == 0)
    if runtime == "container":
        eventually(lambda: not request.getfixturevalue("podman").containers())
    if runtime == "box":
        eventually(lambda: not any(request.getfixturevalue("sshd").temporary.iterdir()))


async def test_output_is_bounded_and_keys_are_withheld_or_redacted(root, runtime, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "not-for-commands")
    monkeypatch.setenv("DATABASE", "postgresql://me:not-for-commands@db/x")
    monkeypatch.setenv("DEPLOY", "named-and-so-passed-on")
    seen = bytearray()
    async with workspace_on(root, runtime, secrets=["DEPLOY"]) as workspace:
        ran = await workspace.run(
            'env >variables; echo "$DEPLOY" >"$OUT";'
            f' head -c {MAX_OUTPUT_BYTES // 2 - 15} /dev/zero; echo "$DEPLOY";'
            " head -c 3000000 /dev/zero; printf named-and-; sleep 0.1; printf 'so-passed-on named'",
            env={"OUT": "{exchange}/out"},
            collect=["out"],
            on_output=seen.extend,
        )
        variables = workspace.resolve("variables").read_text()
    assert "DEPLOY=" in variables  # its value shows below, as what is redacted
    assert "not-for-commands" not in variables
    assert "THERE_TOKEN" not in variables
    assert len(ran.output) < MAX_OUTPUT_BYTES + 100
    assert ran.omitted_bytes > 2_000_000
    assert "named-and" not in ran.output
    assert ran.output.endswith("[redacted] named")
    assert seen.replace(b"\0", b"") == b"[redacted]\n[redacted] named"
    assert ran.collected == {"out": b"[redacted]\n"}


async def test_no_snapshot_holds_a_named_or_an_exposed_secret(root, runtime, monkeypatch):
    monkeypatch.setenv("DEPLOY", "hunter2-correct-horse")
    lines = [
        'export DB_PASSWORD="tr0ub4dor&3x"',
        "URL=pg://me:s3cr3t-p4ss@db/a",
        "HOST=db.test.lan",
    ]
    write_files(root, {".env": "\r\n".join(lines)})
    project, site = site_of(root, runtime, expose=[".env"], secrets=["DEPLOY"])
    async with Workspace(project, site) as workspace:
        printed = await output_of(workspace, "(echo $DEPLOY; cat .env) | tee debug.log")
        stored = tree_files(project, await workspace.snapshot())["debug.log"].decode()
    assert "the secret DB_PASSWORD of .env" in stored
    for text in (printed, stored):
        assert "db.test.lan" in text
        assert not any(secret in text for secret in ("hunter2", "tr0ub4dor", "s3cr3t"))


async def test_a_process_can_be_talked_to_and_its_files_seen_meanwhile(root, runtime):
    project, site = site_of(root, runtime)
    echo = ["sh", "-c", 'while read line; do echo "$line" >heard; echo "got $line"; done']
    async with Workspace(project, site) as workspace, workspace.process(echo) as process:
        process.stdin.write(b"hello\n")
        assert await process.stdout.readline() == b"got hello\n"
        workspace.resolve("a.txt").write_text("edited meanwhile")
        files = tree_files(project, await workspace.snapshot())
    assert (files["heard"], files["a.txt"]) == (b"hello\n", b"edited meanwhile")


async def test_setup_runs_again_only_for_new_manifests_and_adds_nothing_to_the_tree(root, runtime):
    setup = "mkdir -p vendor; echo ran >>vendor/log; : >stray.lock.txt; echo spoiled >a.txt"
    project, site = site_of(root, runtime, setup=setup)
    async with Workspace(project, site) as workspace:
        assert await output_of(workspace, "cat vendor/log a.txt") == "ran\none"
        assert await workspace.snapshot() == site.start.tree
        added = "cat vendor/log; : >package.json; mkdir generated; : >generated/lost"
        assert await output_of(workspace, added) == "ran"
        assert await workspace.left_behind() == ["generated/lost"]
        assert await output_of(workspace, "cat vendor/log") == "ran\nran"


async def test_a_file_that_was_edited_and_put_back_shows_a_new_change_time(root, runtime):
    async with workspace_on(root, runtime) as workspace:
        files = [workspace.path / "a.txt", workspace.path / "sub/b.txt"]
        before = [file.stat().st_ctime_ns for file in files]
        await output_of(workspace, "sleep 0.02; echo other >a.txt; echo one >a.txt")
        after = [file.stat().st_ctime_ns for file in files]
    assert (after[0] != before[0], after[1] != before[1]) == (True, False)


@only("container")
async def test_a_stopped_background_command_leaves_no_container(root, runtime, podman, tmp_path):
    children = Stubborn()
    argv, variables = workspace_on(root, runtime).detached_argv(f"{children.command}; wait")
    background.start(tmp_path / "job", argv=argv, env=variables)
    try:
        await children.until_started()
    finally:
        background.remove(tmp_path / "job")
    eventually(lambda: children.alive() == 0)
    async with workspace_on(root, runtime) as workspace:
        await workspace.directory()
    assert podman.containers() == []
