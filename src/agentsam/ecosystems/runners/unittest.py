"""unittest, and Django's runner, which is built on it. A `sitecustomize` module reports for it."""

import json
import re

from agentsam.ecosystems.model import Hook, Request, Runner
from agentsam.ecosystems.runners.shared import hook_source, read_lines, wrapper

_SUMMARY = re.compile(r"^Ran (\d+) tests? in .*\n\n(?:OK|FAILED)(?:.*?skipped=(\d+))?", re.M)
_BEFORE = """\
export AGENTSAM_UNITTEST="$report" PYTHONPATH="$hooks/python${PYTHONPATH:+:$PYTHONPATH}\""""
_RESTORE_PATH = wrapper('PYTHONPATH="${0%/bin/*}/python:$PYTHONPATH" exec "$real" "$@"')


def _hook(request: Request) -> Hook:
    files = {
        "python/sitecustomize.py": hook_source("unittest_hook.py"),
        "python/chosen.json": json.dumps(request.chosen),
    }
    if "PYTHONPATH" in request.words:  # the gate sets its own
        files |= dict.fromkeys(("bin/python", "bin/python3"), _RESTORE_PATH)
    return Hook(_BEFORE, files=files, variables=["AGENTSAM_UNITTEST", "PYTHONPATH"])


def count_executed(output: str) -> int | None:
    """From its closing lines, which remain where the hook is shut out, as by `python -I`."""
    counts = _SUMMARY.findall(output)
    return sum(int(ran) - int(skipped or 0) for ran, skipped in counts) if counts else None


UNITTEST = Runner(name="unittest", programs=("unittest",), hook=_hook, read=read_lines)
