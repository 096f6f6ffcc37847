"""Runs as `sitecustomize`, under any Python 3. It waits for unittest to be imported."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FOLDER = os.path.dirname(__file__)
_RESULTS = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
    "addSubTest": "failed",
}


def _file_of(module: str) -> str:
    found = getattr(sys.modules.get(module), "__file__", None)
    stems = [os.path.join(folder, *module.split(".")) + ".py" for folder in sys.path]
    return os.path.abspath(found or next(filter(os.path.exists, stems), ""))


def _describe(test: Any, result: str) -> dict[str, Any]:
    test = getattr(test, "test_case", test)  # of a subtest
    kind = type(test)
    if kind.__name__ == "_FailedTest":
        return {"file": _file_of(test._testMethodName), "names": [], "result": "uncollected"}
    if kind.__name__ == "_ErrorHolder":  # "setUpClass (module.Class)"
        owner = test.description.partition("(")[2].rstrip(")")
        module = owner if owner in sys.modules else owner.rpartition(".")[0]
        outcome = "uncollected" if result == "failed" else ""
        return {"file": _file_of(module), "names": [], "result": outcome}
    if hasattr(test, "_dt_test"):
        file = os.path.abspath(test._dt_test.filename or "")
        return {"file": file, "names": [test._dt_test.name], "result": result}
    names = [kind.__qualname__, getattr(test, "_testMethodName", "")]
    return {"file": _file_of(kind.__module__), "names": names, "result": result}


def _flattened(suite: Any) -> list[Any]:
    if not hasattr(suite, "__iter__"):
        return [suite]
    return [test for part in suite for test in _flattened(part)]


def _is_chosen(test: Any, chosen: list[str]) -> bool:
    described = _describe(test, "")
    name = "::".join([described["file"], *described["names"]])
    return not described["names"] or any(name.endswith("/" + wanted) for wanted in chosen)


def _instrument(runner: Any) -> None:
    run, make_result = runner.run, runner._makeResult

    def run_and_report(self: Any, suite: Any) -> Any:
        import json
        import unittest

        # Taken away, so that a runner which a test starts reports nothing.
        report = os.environ.pop("AGENTSAM_UNITTEST", None)
        if not report:
            return run(self, suite)
        with open(os.path.join(_FOLDER, "chosen.json"), encoding="utf-8") as file:
            chosen = json.load(file)
        if chosen is not None:
            suite = unittest.TestSuite(t for t in _flattened(suite) if _is_chosen(t, chosen))
        lines = []

        def noting(method: Any, name: str) -> Any:
            def note(test: Any, *details: Any) -> Any:
                if name != "addSubTest" or details[-1] is not None:
                    is_partial = name == "addSkip" and hasattr(test, "test_case")
                    lines.append(_describe(test, "passed" if is_partial else _RESULTS[name]))
                return method(test, *details)

            return note

        def make_noting_result() -> Any:
            result = make_result(self)
            for name in _RESULTS:
                setattr(result, name, noting(getattr(result, name), name))
            return result

        self._makeResult = make_noting_result
        outcome = run(self, suite)
        with open(report, "a", encoding="utf-8") as file:
            file.writelines(json.dumps(line) + "\n" for line in [*lines, {}])
        os.environ["AGENTSAM_UNITTEST"] = report
        return outcome

    runner.run = run_and_report


class _Watcher:
    """Importing unittest here would slow every Python down, and be seen in `sys.modules`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "unittest.runner":
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_instrument(module: Any) -> None:
            execute(module)
            _instrument(module.TextTestRunner)

        spec.loader.exec_module = execute_and_instrument
        return spec


def _give_way() -> None:
    """Runs the `sitecustomize` that this one hides, if there is one."""
    sys.path[:] = [folder for folder in sys.path if folder != _FOLDER]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = ours


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Watcher())
    _give_way()
