"""Node's runners are reached through one script, which NODE_OPTIONS loads into every process."""

import json

from agentsam.ecosystems.ids import is_script, names_of, place_of
from agentsam.ecosystems.model import Hook, Request
from agentsam.ecosystems.runners.shared import any_of, hook_source, wrapper

_BEFORE = """\
case $NODE_OPTIONS in *preload.cjs*) ;; *)
  export NODE_OPTIONS="--require \\"$hooks/node/preload.cjs\\" $NODE_OPTIONS" ;;
esac"""
_RESTORE_OPTIONS = wrapper(f'hooks=${{0%/bin/*}}\n{_BEFORE}\nexec "$real" "$@"')


def preloaded(runner: str, request: Request, before: str = "") -> Hook:
    """`hooks/RUNNER.cjs` exports a function, which is called in every process of the gate."""
    files = {
        "node/preload.cjs": hook_source("preload.cjs"),
        f"node/runners/{runner}.cjs": hook_source(f"{runner}.cjs"),
        "node/chosen.json": json.dumps(_choice(request)),
    }
    if "NODE_OPTIONS" in request.words:  # the gate sets its own
        files["bin/node"] = _RESTORE_OPTIONS
    return Hook(f"{_BEFORE}\n{before}", files=files, variables=["NODE_OPTIONS"])


def _choice(request: Request) -> dict[str, object] | None:
    if request.chosen is None:
        return None
    chosen = list(filter(is_script, request.chosen))
    titles = ("(?:[ >]+|::)".join(any_of([name]) for name in names_of(test)) for test in chosen)
    parents = [t for t in request.known if any(test.startswith(f"{t}::") for test in chosen)]
    return {
        "files": sorted(set(map(place_of, chosen))),
        "pattern": f"^\\s*(?:{'|'.join(titles)})$",
        "ownNames": f"^(?:{any_of(names_of(test)[-1] for test in (*chosen, *parents))})$",
    }
