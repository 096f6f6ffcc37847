"""Package quality: build, install in a clean place, test, and read what was built."""

import asyncio
import json
import os
import re
from dataclasses import replace
from pathlib import Path

from agentsam.catalog.checks.hygiene import README
from agentsam.catalog.checks.kit.files import folder_of, line_at
from agentsam.catalog.checks.kit.report import CheckContext, Wire, workflow
from agentsam.catalog.checks.packaging import licences
from agentsam.catalog.checks.packaging.artifacts import BuiltPackage
from agentsam.catalog.checks.packaging.driver_inputs import npm_order, python_order
from agentsam.catalog.checks.packaging.manifests import (
    BrokenManifest,
    Manifest,
    manifests_in,
    normal,
)
from agentsam.contracts.errors import AgentsamError, invalid
from agentsam.contracts.feedback import Severity
from agentsam.ecosystems.ids import place_of
from agentsam.exam.reports import read_junit
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.runtimes.workspace import Ran, Workspace
from agentsam.system.redaction import redact

_DRIVERS = {"python": ("python3 -I", "python_package.py"), "npm": ("node", "npm_package.mjs")}
_SECONDS = 3600
_SHORTEST_README = 10  # words
_NO_TESTS_COLLECTED = 5
_PHASES = {
    "build": ("build", "package.build"),
    "install": ("install", "package.install"),
    "load": ("install", "package.load"),
    "test-setup": ("tests", "test.setup"),
    "tests": ("tests", "test.failure"),
}


async def examine(check: CheckContext) -> None:
    report = check.report
    report.facts["package"] = None
    try:
        manifest = await asyncio.to_thread(_manifest, check)
    except BrokenManifest as error:
        report.add("build", "error", "manifest.invalid", f"{error}.", error.path)
        return
    readme = _check_documents(check, manifest)
    ran = await _drive(check, manifest, check.files.text(readme))
    phases: list[Wire] = json.loads(ran.collected.get("phases.json", b"[]"))
    tools = [phase for phase in phases if phase["phase"] == "tools" and phase["exitCode"]]
    if tools or (ran.exit_code and not phases):
        reason = (tools[0]["output"] if tools else ran.output).strip()[-600:]
        raise AgentsamError(
            "blocked", f"The tools to build {manifest.path} cannot be had: {reason}"
        )
    await asyncio.to_thread(_weigh, check, manifest, readme, phases, ran)


def _manifest(check: CheckContext) -> Manifest:
    folder, wanted = folder_of(check.inputs["package_path"]), check.inputs.get("ecosystem")
    found = [m for m in manifests_in(check.files, folder) if m.is_package]
    if wanted and wanted.lower() not in _DRIVERS:
        raise invalid(f"The ecosystem is python or npm, not {wanted!r}.")
    found = [m for m in found if m.ecosystem == (wanted or m.ecosystem).lower()]
    if not found:
        what = f"{wanted or 'Python or npm'} package in {folder or 'the top folder'}"
        raise invalid(f"There is no {what}; name its folder with --input package_path=FOLDER.")
    public = [m for m in found if not m.data.get("private")] or found
    if len(public) > 1:
        raise invalid("The folder holds two packages; give --input ecosystem=python or npm.")
    return public[0]


def _clean_site(check: CheckContext) -> RuntimeSpec:
    """Without what git ignores, such as an environment. That one's Python is still used."""
    site, root = check.call.site, check.project.root
    settings = (root / path / "pyvenv.cfg" for path in site.start.ignored)
    texts = [file.read_text(errors="replace") for file in settings if file.is_file()]
    homes = [home.strip() for text in texts for home in re.findall(r"(?m)^home *=(.*)", text)]
    outside = [p for p in site.path.split(os.pathsep) if not Path(p).is_relative_to(root)]
    path = os.pathsep.join([*homes[:1], *outside])
    start = replace(site.start, ignored=list(site.start.submodules))
    site = replace(site, installed=[], python_sources=[])  # here the installed copy is under test
    return replace(site, start=start, path=path, virtual_env=None, setup=None, network=True)


async def _drive(check: CheckContext, manifest: Manifest, readme: str) -> Ran:
    program, name = _DRIVERS[manifest.ecosystem]
    if manifest.ecosystem == "python":
        order = python_order(manifest, check.files, readme, check.inputs)
    else:
        order = npm_order(manifest, check.files, check.inputs)
    driver = (Path(__file__).with_name("drivers") / name).read_bytes()
    async with Workspace(check.project, _clean_site(check)) as workspace:
        await workspace.restore(check.call.tree)
        return await workspace.run(
            f'cd "./$AGENTSAM_FOLDER" && {program} "$AGENTSAM_DRIVER/{name}" "$AGENTSAM_DRIVER"',
            env={"AGENTSAM_FOLDER": manifest.folder, "AGENTSAM_DRIVER": "{exchange}"},
            files={name: driver, "order.json": json.dumps(order).encode()},
            collect=["phases.json", "artifact", "junit.xml", "modules.json"],
            timeout=_SECONDS,
        )


def _weigh(
    check: CheckContext, manifest: Manifest, readme: str, phases: list[Wire], ran: Ran
) -> None:
    report = check.report
    for number, phase in enumerate(phases, 1):
        phase["output"] = redact(phase["output"], check.call.site.secrets)
        if phase["phase"] in _PHASES:
            _weigh_phase(check, manifest, number, phase, ran.collected.get("junit.xml", b""))
        elif phase["phase"] == "example" and phase["exitCode"] and not report.fails("install"):
            text = check.files.text(readme)
            message = f"The README's `{phase['label']}` fails: {_reason(phase['output'])}"
            line = line_at(text, text.find(phase["label"]))
            report.add("docs", "warning", "docs.example", message, readme, line)
    if ran.exit_code != 0:
        how = (
            f"took over {_SECONDS} seconds"
            if ran.exit_code is None
            else f"broke: {ran.output[-300:]}"
        )
        aspect = "tests" if "install" in report.examined else "build"
        report.add(aspect, "error", "command.failed", f"Checking the package {how}.", manifest.path)
    if "artifact" not in ran.collected:
        if not report.fails("build"):
            report.add("build", "error", "package.build", "The artifact is missing or over 64 MB.")
        return
    if manifest.ecosystem == "npm" and "tests" not in report.examined and ran.exit_code == 0:
        message = "package.json has no test script."
        report.add("tests", "error", "test.missing", message, manifest.path)
    artifact = BuiltPackage(check, manifest, ran.collected["artifact"])
    modules = json.loads(ran.collected.get("modules.json", b"{}"))
    artifact.check_imports({normal(name): tops for name, tops in modules.items()})
    artifact.check_contents()
    artifact.check_metadata()
    built = artifact.manifest
    report.facts["package"] = {"name": built.name, "version": built.version}
    report.facts["package"] |= {"ecosystem": built.ecosystem, "manifest": manifest.path}


def _weigh_phase(
    check: CheckContext, manifest: Manifest, number: int, phase: Wire, xml: bytes
) -> None:
    report, (aspect, category) = check.report, _PHASES[phase["phase"]]
    status, output, label = phase["exitCode"], phase["output"], phase["label"]
    summary, is_tests = f"{label}: exit status {status}", phase["phase"] == "tests"
    tests = read_junit(xml if is_tests else b"", output, check.files.paths)
    failed = [*tests.named("failed"), *tests.uncollected]
    if tests.tests:
        summary += f", {len(tests.named('passed'))} passed, {len(failed)} failed"
    ran_none = tests.executed == 0 or re.search(r"(?m)^(# |\u2139 )tests 0$", output)
    if (
        is_tests
        and not failed
        and (
            ran_none
            or (
                tests.tests is not None
                and not tests.named("passed")
                and status in (0, _NO_TESTS_COLLECTED)
            )
        )
    ):
        report.add(aspect, "error", "test.missing", f"`{label}` ran no test.", manifest.path)
    elif status and failed:
        for test in failed:
            report.add(aspect, "error", category, f"{test} fails.", place_of(test))
    elif (
        status
        and re.search(r"ReferenceError: (window|document|self) is not", output)
        and not is_tests
    ):
        message = "The package needs a browser, so it could not be loaded here."
        report.add(aspect, "info", "package.browser", message, manifest.path)
    elif status:
        report.add(aspect, "error", category, f"{label} fails: {_reason(output)}", manifest.path)
    data = {"aspect": aspect, "command": label, "exitCode": status, "output": output[-3000:]}
    kind, log = "test" if is_tests else "command", (output, "text/plain")
    check.saw(
        f"{number}-{phase['phase']}",
        kind,
        not status and not (is_tests and report.fails(aspect)),
        summary,
        data,
        log,
    )
    if phase["phase"] != "test-setup":
        report.examined[aspect] = summary


def _reason(output: str) -> str:
    """The lines that name an error, since tools end on advice and paths of logs."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    lines = [line for line in lines if not re.match(r"npm (error|ERR!|warn|notice)", line)] or lines
    named = [
        line for line in lines if re.search(r"\w*Error\b.*:|^(not ok|FAIL|ERROR|error\b)", line)
    ]
    return " ".join((named or lines)[-3:])[-500:]


def _check_documents(check: CheckContext, manifest: Manifest) -> str:
    """Returns the README's path."""
    files, report, folder = check.files, check.report, manifest.folder
    readme = next(iter(files.named(folder, README)), "")
    is_linked = any(re.fullmatch(re.escape(folder) + README, link, re.I) for link in files.links)
    if not (readme or is_linked):
        report.add(
            "docs", "error", "docs.readme_missing", "The package has no README.", manifest.path
        )
    elif readme and len(files.text(readme).split()) < _SHORTEST_README:
        report.add("docs", "error", "docs.readme_empty", f"{readme} says next to nothing.", readme)
    if not any(files.named(place, f"{licences.FILES}(/.*)?") for place in (folder, "")):
        message = "The package has no licence file" + (
            "." if manifest.license else ", and names none."
        )
        severity: Severity = "warning" if manifest.license else "error"
        report.add("docs", severity, "docs.license_missing", message, manifest.path)
    report.examined["docs"] = f"Read {readme or 'no README'} and looked for the licence"
    return readme


check = workflow(examine)
