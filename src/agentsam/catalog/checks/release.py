"""A version is new before it is published, and is in the registry afterwards."""

import re
from urllib.parse import quote

from agentsam import pollers
from agentsam.catalog.checks.facts import CHANGELOG
from agentsam.catalog.checks.kit.report import CheckContext, Wire, workflow
from agentsam.contracts.feedback import Evidence
from agentsam.engine.run import Run
from agentsam.work.inputs import NodeCall
from agentsam.work.record import events

_REGISTRIES = {
    "python": "https://pypi.org/pypi/{name}/{version}/json",
    "npm": "https://registry.npmjs.org/{name}/{version}",
}


def examine(check: CheckContext) -> None:
    report, package = check.report, check.inputs["package"]
    if not package:  # it did not build, which is reported there
        return
    name, version = package["name"], package["version"]
    url = check.inputs.get("url") or _REGISTRIES[package["ecosystem"]]
    url = url.replace("{name}", quote(name, safe="@/")).replace("{version}", quote(version))
    report.facts |= {"package": package, "url": url}
    if pollers.http_status(url):
        message = f"{name} {version} is at {url} already; raise the version."
        report.add("unpublished", "error", "release.exists", message, package["manifest"])
    elif "+" in version and package["ecosystem"] == "python":
        message = f"{version} is a local version. The checkout has no tags to derive one from."
        report.add("unpublished", "error", "release.version", message, package["manifest"])
    is_new = not report.fails()
    said = f"{name} {version} is {'not yet' if is_new else 'not to be published'} at {url}"
    check.saw("unpublished", "http", is_new, said, {"aspect": "unpublished", "url": url})
    folder = package["manifest"][: package["manifest"].rfind("/") + 1]
    for path, text in check.files.texts(check.files.named(folder, CHANGELOG)):
        if not re.search(rf"(?<![\d.]){re.escape(version)}(?!\.?\d)", text):
            report.add("recorded", "warning", "release.changelog", f"{path} lacks {version}.", path)
    if dirty := check.call.site.start.dirty:
        message = f"These are not committed, and would be released: {', '.join(dirty[:10])}."
        report.add("recorded", "warning", "release.uncommitted", message)
    report.examined = {"unpublished": said, "recorded": "Compared with HEAD and the changelog"}


async def published(run: Run, call: NodeCall) -> Wire:
    url = call.inputs["address"]
    await run.poll("registry", pollers.http_status, url, timeout=call.inputs["timeout"])
    evidence = Evidence(
        id=f"{call.node}/registry",
        kind="http",
        status="pass",
        summary=f"{url} answers 200",
        tree=call.tree,
        data={"url": url},
    )
    await run.record("evidence", events.EVIDENCE, evidence.summary, evidence.to_wire())
    return {"published": url}


check = workflow(examine)
