"""A command's tests and metrics, beside those of the promoted baseline."""

import json
import math
import re
from dataclasses import replace

from agentsam.catalog.checks.kit.report import CheckContext, CheckReport, Wire, workflow
from agentsam.catalog.checks.kit.running import run_gate
from agentsam.catalog.entries import FOLDER
from agentsam.contracts.authored import dotted, parse_authored
from agentsam.contracts.catalog import Baseline, Measure
from agentsam.contracts.errors import invalid
from agentsam.ecosystems.ids import place_of
from agentsam.exam import reports

MEASURED = "measured.json"
_TESTS, _METRICS = "no-lost-tests", "no-worse-metrics"
_METRIC = re.compile(r"(?m)^metric +(\S+) +([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)( +higher)?\b")


async def examine(check: CheckContext) -> None:
    name, report = check.inputs["baseline"], check.report
    baseline = _promoted(check, name)
    command = baseline.command if baseline else check.inputs.get("command")
    if not command:
        raise invalid(f"No baseline {name!r} has been promoted; give --input command=CMD.")
    if check.inputs.get("command", command) != command:
        raise invalid(f"The baseline {name!r} measures `{command}`; name another baseline.")
    seen, output = await run_gate(check, "output", command, check.call.tree)
    metrics = {
        metric: Measure(value=float(value), better="higher" if higher else "lower")
        for metric, value, higher in _METRIC.findall(output)
        if math.isfinite(float(value))
    }
    facts = {
        "exitCode": seen.exit_code,
        "tests": seen.report.tests,
        "executed": seen.report.executed,
    }
    wire = {"id": name, "command": command, "metrics": metrics} | facts
    now = parse_authored(Baseline, wire, lambda _: "The baseline's name")
    tolerance = check.inputs["tolerance"]
    report.findings = compare(baseline, now, tolerance)
    kept = json.dumps(now.to_wire() | {"tolerance": tolerance}), "application/json"
    ran = f"{len(now.tests or ()) or now.executed or 0} tests and {len(metrics)} metrics"
    check.saw(MEASURED, "metric", seen.exit_code == 0, f"`{command}`: {ran}", artifact=kept)
    if baseline:
        against = f"against version {baseline.version} of the baseline {name}"
        report.examined = dict.fromkeys((_TESTS, _METRICS), f"Compared {ran} {against}")
    else:
        how = "`agentsam feedback promote --baseline RUN_ID` makes this run the first."
        report.add(_TESTS, "error", "baseline.missing", f"No baseline {name!r} is promoted; {how}")


def _promoted(check: CheckContext, name: str) -> Baseline | None:
    path = f"{FOLDER}/baselines/{name}.json"
    if path not in check.starting_files:
        return None
    try:
        data = json.loads(check.starting_files.text(path))
    except ValueError as error:
        raise invalid(f"{path} is not valid JSON: {error}.") from None
    return parse_authored(Baseline, data, lambda at: f"{path}: {dotted(at)}")


def compare(old: Baseline | None, new: Baseline, tolerance: float) -> list[Wire]:
    report = CheckReport()
    if new.exit_code != 0 and (old is None or old.exit_code == 0 or not new.tests):
        how = "timed out" if new.exit_code is None else f"exited with status {new.exit_code}"
        report.add(_TESTS, "error", "command.failed", f"`{new.command}` {how}.")
    if old is None:
        return report.findings
    passed = {test: result for test, result in (old.tests or {}).items() if result == "passed"}
    before = replace(reports.Report(), tests=dict(passed))
    for test, state in reports.lost_tests(before, reports.Report(new.tests)).items():
        message = f"{test} passed in the baseline, and is now {state}."
        report.add(_TESTS, "error", "test.regression", message, place_of(test))
    if (new.executed or 0) < (old.executed or 0):
        message = f"{old.executed} tests ran in the baseline, and {new.executed or 0} run now."
        report.add(_TESTS, "error", "test.regression", message)
    for name, was in old.metrics.items():
        if name not in new.metrics:
            report.add(_METRICS, "error", "metric.missing", f"{name} is no longer reported.")
            continue
        value = new.metrics[name].value
        loss = value - was.value if was.better == "lower" else was.value - value
        if loss > tolerance * abs(was.value):
            message = f"{name} is {value:g}, and was {was.value:g}; {was.better} is better."
            report.add(_METRICS, "error", "performance.regression", message)
    return report.findings


check = workflow(examine)
