"""`node --test`, which takes a reporter from NODE_OPTIONS."""

from dataclasses import replace

from agentsam.ecosystems.model import Hook, Request, Runner
from agentsam.ecosystems.runners.preload import preloaded
from agentsam.ecosystems.runners.shared import hook_source, read_lines

_OURS = r"--test-reporter=\"$hooks/node/reporter.cjs\" --test-reporter-destination=stdout"


def _hook(request: Request) -> Hook:
    if "--test" not in request.words:  # an older Node would refuse these options
        return Hook()
    # Node crashes unless each reporter has a destination, once there are two of them.
    options = _OURS
    if "--test-reporter" not in request.words:
        options += " --test-reporter=spec"
    if "--test-reporter-destination" not in request.words:
        options += " --test-reporter-destination=stdout"
    hook = preloaded("node_test", request, f'NODE_OPTIONS="$NODE_OPTIONS {options}"')
    reporter = {"node/reporter.cjs": hook_source("node_test_reporter.cjs")}
    return replace(hook, files={**hook.files, **reporter})


NODE_TEST = Runner(name="node_test", programs=("--test",), hook=_hook, read=read_lines)
