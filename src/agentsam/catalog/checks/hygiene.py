"""What should be in no repository, and what should be in every one."""

import json
import posixpath
import re
import tomllib
from collections import Counter
from urllib.parse import unquote

from agentsam.catalog.checks.kit.files import CheckedFiles, as_text, is_vendored, line_at, prose
from agentsam.catalog.checks.kit.report import CheckContext, CheckReport, workflow
from agentsam.catalog.checks.packaging import licences
from agentsam.catalog.checks.packaging.manifests import NAMES, parse_python
from agentsam.contracts.feedback import Severity
from agentsam.ecosystems.table import is_test
from agentsam.system.redaction import has_secret_shape

README = r"readme(\.\w+)?"
_LARGE_BYTES = 5 * 1024 * 1024
_CONFLICT = re.compile(r"^<{7} .*\n(?:.*\n){0,2000}?={7}\n(?:.*\n){0,2000}?>{7} ", re.M)
_STRAY = re.compile(r"(^|/)(__pycache__/|node_modules/|\.DS_Store$|[^/]+\.(pyc|orig|rej|swp)$)")
_LINK = re.compile(r"\]\(([^()\s<>#?]+)(?:[#?][^()\s]*)?(?:\s+\"[^\"]*\")?\)")
_EXEMPT = re.compile(r"(^|/)(fixtures?|test[-_]?data|data|cases|templates?|golden)/|\{\{")
# These take comments, and so are not JSON.
_LOOSE_JSON = re.compile(
    r"(^|/)(\.|[jt]sconfig|api-extractor|devcontainer|tslint|typedoc|biome|deno|turbo)"
)
_DOCUMENT = re.compile(r"\.(md|rst|txt)$|(^|/)(docs?|examples?)/")
_MADE_UP = re.compile(r"(?i)example|x{6}|0{6}|abcdef|123456")


def examine(check: CheckContext) -> None:
    files, report = check.files, check.report
    folders = {folder for path in files.paths for folder in _folders_of(path)}
    for path, content in files.contents(files.paths):
        if len(content) > _LARGE_BYTES:
            report.add("tidy", "warning", "file.large", f"{path} is {len(content) >> 20} MB.", path)
        if not is_vendored(path):
            check_file(report, ("secrets", "intact"), path, content)
            if path.lower().endswith(".md") and not is_test(path):
                _check_links(report, files, folders, path, as_text(content))
    _check_names(report, files)
    report.examined = dict.fromkeys(("secrets", "intact", "tidy"), f"Read {len(files.paths)} files")
    suffixes = Counter(posixpath.splitext(path)[1] or "(none)" for path in files.paths)
    tops = Counter("/".join(path.split("/")[:-1][:2]) or "." for path in files.paths)
    report.facts["overview"] = {
        "filesByType": dict(suffixes.most_common(8)),
        "filesByFolder": dict(tops.most_common(25)),
        "manifests": [path for path in files.paths if posixpath.basename(path) in NAMES][:20],
        "testFiles": sum(map(is_test, files.paths)),
    }


def check_file(report: CheckReport, aspects: tuple[str, str], path: str, content: bytes) -> None:
    """`aspects` are those of a secret, and of a file that is not whole."""
    text = as_text(content)
    if has_secret_shape(text):
        lines = text.split("\n")
        for number, line in enumerate(lines, 1):
            body = "".join(lines[number - 1 : number + 1])
            is_bare_header = "PRIVATE KEY-----" in line and not re.search(r"[\w+/]{40}", body)
            if has_secret_shape(line) and not is_bare_header and not _MADE_UP.search(line):
                is_sample = is_test(path) or _DOCUMENT.search(path)
                message = "This looks like a private key or an access token."
                severity: Severity = "warning" if is_sample else "critical"
                report.add(aspects[0], severity, "secret.committed", message, path, number)
    if _EXEMPT.search(path) or (is_test(path) and not path.endswith(".py")):
        return
    is_prose = path.lower().endswith((".md", ".rst"))
    problem = None if is_prose else _syntax_problem(path, text)
    is_quoted = path.endswith(".py") and not problem
    if (
        "<<<<<<< " in text
        and not is_quoted
        and (found := _CONFLICT.search(prose(text) if is_prose else text))
    ):
        message = "A merge conflict was left unresolved."
        report.add(
            aspects[1], "error", "file.conflict", message, path, line_at(text, found.start())
        )
    elif problem:
        # Python that is newer or older than ours may be sound, and a test may be broken on purpose.
        is_doubtful = is_test(path) or _DOCUMENT.search(path) or problem[2]
        message = f"{path} does not parse: {problem[0]}."
        report.add(
            aspects[1],
            "warning" if is_doubtful else "error",
            "file.syntax",
            message,
            path,
            problem[1],
        )


def _syntax_problem(path: str, text: str) -> tuple[str, int | None, bool] | None:
    """Its reason, its line, and whether another version of the language might take it."""
    try:
        if path.endswith(".py") and isinstance(error := parse_python(text), SyntaxError):
            return error.msg, error.lineno, _some_python_takes(text)
        if path.endswith(".json") and text and not _LOOSE_JSON.search(path):
            json.loads(text)
        if path.endswith(".toml"):
            tomllib.loads(text)
    except json.JSONDecodeError as error:
        return error.msg, error.lineno, bool(re.search(r"(?m)^\s*(//|/\*)", text))
    except (ValueError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        return str(error), int(line[1]) if line else None, False
    return None


def _some_python_takes(text: str) -> bool:
    import tree_sitter_python
    from tree_sitter import Language, Parser

    return (
        not Parser(Language(tree_sitter_python.language())).parse(text.encode()).root_node.has_error
    )


def _folders_of(path: str) -> list[str]:
    return [path[:index] for index, letter in enumerate(path) if letter == "/"]


def _check_links(
    report: CheckReport, files: CheckedFiles, folders: set[str], path: str, text: str
) -> None:
    for link in _LINK.finditer(prose(text, keep_links=True)):
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), unquote(link[1])))
        # Without a suffix, or as a page, it may be an address on the site that is built from here.
        is_local = not re.search(r"^/|[:{$]|\.html?$", link[1]) and posixpath.splitext(target)[1]
        exists = target in files or target in files.links or target in folders
        if is_local and not target.startswith("..") and not exists:
            message = f"The link to {link[1]} leads nowhere."
            report.add(
                "tidy", "warning", "docs.broken_link", message, path, line_at(text, link.start())
            )


def _check_names(report: CheckReport, files: CheckedFiles) -> None:
    stray = {
        path[: found.end()]
        for path in files.paths
        if (found := _STRAY.search(path)) and not is_test(path)
    }
    for path in sorted(stray):
        report.add("tidy", "warning", "file.stray", f"{path} is a leftover or a cache.", path)
    seen: dict[str, str] = {}
    for path in files.paths:
        if (other := seen.setdefault(path.lower(), path)) != path:
            message = f"{path} and {other} are one file on macOS and Windows."
            report.add("tidy", "warning", "file.case_clash", message, path)
    at_top = [*files.named("", "[^/]+"), *files.links]
    for name, pattern in (("readme", README), ("license", licences.FILES)):
        if not any(re.fullmatch(pattern, path, re.I) for path in at_top):
            message = f"There is no {name.upper()} file."
            report.add("tidy", "warning", f"docs.{name}_missing", message)
    if not any(map(is_test, files.paths)):
        report.add("tidy", "info", "test.missing", "No file looks like a test.")


check = workflow(examine)
