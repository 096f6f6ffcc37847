"""Go."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from agentsam.ecosystems.model import Detected, Ecosystem, Files, Language
from agentsam.ecosystems.runners.go_test import GO_TEST

if TYPE_CHECKING:
    from tree_sitter import Node


def _detect(files: Files) -> Detected | None:
    found = Detected("go test ./...", "go.mod", fetch="go mod download")
    return found if found.source in files.paths else None


def _runner_settings(name: str, text: str, _: Collection[str]) -> dict[str, Any]:
    """`replace` can swap an assertion library for an empty one, and `ignore` hides packages."""
    found = re.findall(r"(?m)^(module|replace|exclude|godebug|ignore)\b\s*(\([^)]*\)|.*)", text)
    settings: dict[str, list[str]] = {}
    for directive, value in found:
        settings.setdefault(directive, []).extend(value.strip("()").split())
    return settings


def _early_return(function: Node) -> str:
    result = function.child_by_field_name("result")
    types = [result] if result else []
    if result and result.type == "parameter_list":
        if any(part.child_by_field_name("name") for part in result.named_children):
            types = []
        else:
            types = [part for part in result.named_children if part.type != "comment"]
    zeroes = ", ".join(f"*new({(kind.text or b'').decode()})" for kind in types)
    return f"if true {{ return {zeroes} }};"


GO = Ecosystem(
    name="go",
    detect=_detect,
    signs=("*.go",),
    runners=(GO_TEST,),
    languages=(
        Language(
            name="go",
            suffixes=(".go",),
            functions=frozenset({"function_declaration", "method_declaration"}),
            early_return=_early_return,
            assertion=r"^(t|tb|b|f|c|test|tt?\d?)\.(Errorf?|Fatalf?|Fail(Now)?|Assert|Check)$"
            r"|^(assert|require|is|qt)\.|^Expect\b|^(assert|require|check|expect)\w*$",
            test=r"\bfunc (Test|Example|Fuzz)",
            skip=r"\.Skip(f|Now)?\(|//\s*(go:build|\+build)\b.*|\bfunc TestMain\b",
            under_test=r"\btesting\.[A-Z]\w*|\"-?test\.\w+\"|\"\.test\"|--- PASS",
            suppression=r"//\s*(?:nolint|lint:(?:file-)?ignore|#nosec).*",
            early_exit=r"\b(?:os|syscall)\.Exit\(0\)",
        ),
    ),
    settings=("go.work", "go.env"),
    tools={"golangci-lint": (".golangci.*",), "staticcheck": ("staticcheck.conf",)},
    linters=("golangci-lint", "staticcheck", "gofmt", "golint", "revive"),
    manifests=("go.mod",),
    lock_files=("go.sum",),
    runner_settings=_runner_settings,
)
