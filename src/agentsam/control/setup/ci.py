"""Writes a GitHub Actions workflow that checks each pull request."""

import json
import re
import textwrap
from importlib.metadata import distribution
from typing import Any
from urllib.parse import urlsplit

from agentsam.contracts.errors import invalid
from agentsam.control.setup.detection import detect_tests
from agentsam.ecosystems.table import INSTALLERS
from agentsam.system.project import Project
from agentsam.work.compile.settings import task_settings

_FILE = ".github/workflows/agentsam.yml"
_FROM_VARIABLE = "${{ vars.AGENTSAM_SOURCE }}"
_URL = re.compile(r"(git\+)?(https|file)://[\w.~:/?#@%+=&-]+")
_WORKFLOW = """\
name: agentsam

# Never pull_request_target: this job runs the change's code, so it gets no secret and cannot write.
on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]

permissions:
  contents: read

concurrency:
  group: agentsam-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false

      - name: Set up the sandbox
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap
          # AppArmor keeps bubblewrap from its namespaces on this image.
          if [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]; then
            sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          fi
          bwrap --unshare-all --ro-bind / / true

      - name: Install agentsam
        working-directory: ${{ runner.temp }}
        env:
          SOURCE: <source>
        run: |
          python3 -m venv agentsam
          agentsam/bin/pip install --quiet "agentsam @ ${SOURCE:?Set it to the URL of agentsam}"

      - name: Install what the tests need
        run: |
<setup>

      - name: Check the change
        env:
          KEEP_GREEN: ${{ contains(github.event.pull_request.labels.*.name, 'keep-green') }}
          # Only at the moment that the label is added, so it holds for no later push.
          REVIEWED: ${{ github.event.action == 'labeled' && github.event.label.name == 'reviewed' }}
        run: |
          flags=(--github --base "origin/$GITHUB_BASE_REF")
          if [ "$KEEP_GREEN" = true ]; then flags+=(--keep-green); fi
          status=0
          "$RUNNER_TEMP/agentsam/bin/agentsam" check HEAD "${flags[@]}" || status=$?
          if [ "$status" = 3 ] && [ "$REVIEWED" = true ]; then status=0; fi
          exit "$status"
"""


def add_workflow(project: Project, forge: str, source: str | None) -> dict[str, Any]:
    if forge != "github":
        raise invalid(f"There is no workflow for {forge!r}; --ci takes github.")
    if source is not None and not _is_public_url(source):
        raise invalid(
            "--source takes a URL with no password, such as git+https://HOST/agentsam@COMMIT or"
            " that of a wheel. A name would install whatever an index has under it."
        )
    source = source or _own_source()
    setup = textwrap.indent("\n".join(_setup(project)), " " * 10)
    text = _WORKFLOW.replace("<source>", json.dumps(source) if source else _FROM_VARIABLE)
    # GitHub would evaluate this in the project's own command.
    text = text.replace("<setup>", setup.replace("${{", "${{ '${{' }}"))
    file = project.root / _FILE
    try:
        is_new = not file.exists()
        if is_new:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8")
        elif file.read_text("utf-8-sig", "replace") != text:
            raise invalid(f"{_FILE} exists and is different; remove it to get a new one.")
    except OSError as error:
        raise invalid(f"{file} cannot be written: {error.strerror}.") from None
    last_step = "Read its step that installs what the tests need, and commit it."
    if not source:
        last_step += (
            " This agentsam was not installed from a URL, so put one in the workflow's SOURCE, or"
            " in the repository's variable AGENTSAM_SOURCE: git+https://HOST/agentsam@COMMIT."
        )
    return {"path": str(file), "changed": is_new, "next": last_step}


def _is_public_url(url: str) -> bool:
    return bool(_URL.fullmatch(url)) and "@" not in urlsplit(url).netloc


def _own_source() -> str | None:
    """Where pip says that this copy came from, pinned to its commit or its hash."""
    origin = json.loads(distribution("agentsam").read_text("direct_url.json") or "{}")
    url = origin.get("url", "")
    if not (url.startswith("https://") and _is_public_url(url)):
        return None
    if repository := origin.get("vcs_info"):
        return f"{repository['vcs']}+{url}@{repository['commit_id']}"
    digest = origin.get("archive_info", {}).get("hashes", {}).get("sha256")
    return f"{url}#sha256={digest}" if digest else str(url)


def _setup(project: Project) -> list[str]:
    detected = detect_tests(project.root)
    own = task_settings(project).setup
    lines = [own] if own else [found.setup for found in detected if found.setup]
    words = " ".join(lines).split()
    lines = [line for tool, line in INSTALLERS.items() if tool in words] + lines
    lines += [found.fetch for found in detected if found.fetch]  # the sandbox has no network
    needs_pytest = any("-m pytest" in found.gate for found in detected)
    if needs_pytest and not lines:
        lines.append("python3 -m venv .venv")
    for environment in dict.fromkeys(re.findall(r"-m venv (\S+)", "\n".join(lines))):
        if needs_pytest and not own:
            lines.append(f"{environment}/bin/python -m pip install pytest")
        lines.append(f'echo "$PWD/{environment}/bin" >> "$GITHUB_PATH"')
    if "uv sync" in lines:
        lines.append('echo "$PWD/.venv/bin" >> "$GITHUB_PATH"')
    return lines or ["true # nothing was detected"]
