"""Pictures of a page from a real browser, as evidence for one tree."""

import re
from hashlib import sha256
from urllib.parse import quote, urlsplit

from agentsam.catalog.checks.kit.report import CheckContext, workflow
from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.runtimes.workspace import Workspace

_SECONDS = 600
_NO_BROWSER = 97
_UNCAUGHT = re.compile(r'CONSOLE[:(]\d+\)?\] "(Uncaught .*?)", source')
# The browser's own sandbox cannot start as root or inside ours.
_SCRIPT = f"""\
for name in chromium chromium-browser google-chrome google-chrome-stable ''; do
  browser=$(command -v "$name") && break
done
[ -n "$browser" ] || exit {_NO_BROWSER}
[ "$(id -u)" = 0 ] && OPTION=--no-sandbox
profile=$(mktemp -d); trap 'rm -rf "$profile"' EXIT
open() {{
  "$browser" --headless $OPTION --disable-gpu --disable-dev-shm-usage --hide-scrollbars \\
    --no-first-run --disable-background-networking --disable-component-update \\
    --user-data-dir="$profile" --virtual-time-budget=5000 "$@" "$PAGE"
}}
if [ -n "$SERVE" ]; then
  sh -c "$SERVE" & server=$!
  tries=0
  until page=$(open --dump-dom 2>/dev/null) && [ -n "$page" ] &&
    ! printf %s "$page" | grep -q 'id="main-frame-error"'; do
    tries=$((tries + 1))
    if [ $tries -gt 60 ] || ! kill -0 $server 2>/dev/null; then
      echo "Nothing serves $PAGE."; exit 1
    fi
    sleep 1
  done
else
  PAGE="file://$PWD/$PAGE"
fi
for size in $SIZES; do
  open --enable-logging=stderr --window-size="${{size%x*}},${{size#*x}}" \\
    --screenshot="$OUT/$size.png"
done
"""


async def examine(check: CheckContext) -> None:
    report, inputs, site = check.report, check.inputs, check.call.site
    page, serve, sizes, before = (
        inputs["page"],
        inputs.get("serve"),
        inputs["sizes"],
        inputs.get("before"),
    )
    if not sizes or not all(re.fullmatch(r"[1-9]\d{1,3}x[1-9]\d{1,3}", size) for size in sizes):
        raise invalid(f"Sizes are written as 1280x800, not {', '.join(sizes)!r}.")
    if serve and urlsplit(page).hostname not in ("localhost", "127.0.0.1", "::1"):
        raise invalid(f"With serve, the page is a URL such as http://localhost:8000/, not {page}.")
    page = page if serve else page.removeprefix("./")
    pictures, output = {}, f"The repository has no file {page}."
    if serve or page in check.files:
        async with Workspace(check.project, site) as workspace:
            await workspace.restore(check.call.tree)
            env = {
                "PAGE": page if serve else quote(page),
                "SERVE": serve or "",
                "OUT": "{exchange}",
            }
            env |= {"SIZES": " ".join(sizes), "OPTION": "--no-sandbox" if site.is_isolated else ""}
            names = [f"{size}.png" for size in sizes]
            ran = await workspace.run(_SCRIPT, env=env, collect=names, timeout=_SECONDS)
        if ran.exit_code == _NO_BROWSER:
            raise AgentsamError("blocked", f"The {site.runtime} runtime has no Chromium or Chrome.")
        pictures, output = ran.collected, ran.output
    if len(pictures) < len(set(sizes)):
        message = f"No screenshot could be taken. {output.strip()[-600:]}"
        if before is None:  # nothing that an agent did, so nothing that it could mend
            raise AgentsamError("blocked", message)
        report.add(None, "error", "ui.unreachable", message)
        return
    hashes = {name: sha256(picture).hexdigest() for name, picture in pictures.items()}
    errors = sorted(set(_UNCAUGHT.findall(output)))
    if before and hashes == before["pictures"]:
        report.add(None, "error", "ui.unchanged", "The page looks exactly as it did before.")
    for error in errors:
        is_new = before is not None and error not in before["errors"]
        report.add(None, "error" if is_new else "warning", "ui.script_error", error)
    moment = "after" if before else "before"
    for name, picture in pictures.items():
        facts = {"moment": moment, "size": name.removesuffix(".png"), "sha256": hashes[name]}
        summary = f"{page} at {facts['size']}, {moment} the change"
        check.saw(name, "screenshot", not report.fails(), summary, facts, (picture, "image/png"))
    report.facts |= {"pictures": hashes, "errors": errors}


check = workflow(examine)
