"""JavaScript and TypeScript."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from agentsam.ecosystems.manifests import keys_of
from agentsam.ecosystems.model import Detected, Ecosystem, Files, Language
from agentsam.ecosystems.runners.jest import JEST
from agentsam.ecosystems.runners.mocha import MOCHA
from agentsam.ecosystems.runners.node_test import NODE_TEST
from agentsam.ecosystems.runners.vitest import VITEST

_MANAGERS = (
    ("pnpm-lock.yaml", "pnpm test", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn test", "yarn install --frozen-lockfile"),
    ("bun.lock", "bun run test", "bun install --frozen-lockfile"),
    ("bun.lockb", "bun run test", "bun install --frozen-lockfile"),
    ("package-lock.json", "npm test", "npm ci"),
    ("package.json", "npm test", "npm install"),
)
_RUNNER_SECTIONS = ("jest", "mocha", "ava", "vitest", "tap", "c8", "nyc")
_LINTER_SECTIONS = {"eslintConfig": "eslint", "eslintIgnore": "eslint"}


def scripts_of(text: str) -> dict[str, str]:
    keys = keys_of("package.json", text).items()
    return {k.removeprefix("scripts."): str(run) for k, run in keys if k.startswith("scripts.")}


def _detect(files: Files) -> Detected | None:
    script = scripts_of(files.text("package.json")).get("test")
    if not script or "no test specified" in script:
        return None
    rows = (row for row in _MANAGERS if row[0] in files.paths)
    return next((Detected(gate, "package.json", setup) for _, gate, setup in rows), None)


def _runner_settings(name: str, text: str, words: Collection[str]) -> dict[str, Any]:
    def steers(key: str) -> bool:
        head, _, rest = key.partition(".")
        if head == "scripts":
            return rest in words or re.sub("^(pre|post)", "", rest) in words
        is_linters = _LINTER_SECTIONS.get(head, head) in words and head in _LINTED_BY
        return head in _RUNNER_SECTIONS or is_linters

    return {key: value for key, value in keys_of(name, text).items() if steers(key)}


def _language(name: str, suffixes: str, statement: str) -> Language:
    return Language(
        name=name,
        suffixes=tuple(suffixes.split()),
        functions=frozenset(
            {"function_declaration", "generator_function_declaration", "method_definition"}
            | {"function_expression", "arrow_function"}
        ),
        early_return=lambda _: statement,
        assertion=r"(?i)(^|\.)(expect\w*|assert\w*|should)\b|^t\.(?!test|end|plan|mock|skip|todo|after"
        r"|before|comment|diagnostic)\w+$|^(not)?(deep|strict)*equal$|^(ok|throws|rejects)$",
        test=r"^[xf]?(it|test|specify)\b|^\w+\.test\b",
        skip=r"\.(skip(If)?|runIf|only|todo|fail(s|ing))\b(?!\s*\(\s*\d)"
        r"|\b(xit|xtest|xdescribe|fdescribe|fit)\s*\(\s*[\"'`]|\b(skip|only|todo)\s*:\s*true",
        under_test=r"\bNODE_TEST_CONTEXT\b|\bJEST_WORKER_ID\b|\bVITEST\w*|__vitest\w*|\bMOCHA_\w+"
        r"|\b(?:NODE_ENV|MODE|npm_lifecycle_event)[\"'\]]*\s*[!=]==?\s*[\"'`]test"
        r"|\btypeof\s+(?:jest|vi|describe|expect)\s*[!=]|\bassert\.\w+\s*=[^=]"
        r"|\bglobal(?:This)?\.(?:jest|describe|it|expect)\b|argv.{0,60}(?:jest|mocha|vitest)",
        suppression=r"//\s*(?:eslint-disable|@ts-(?:ignore|nocheck|expect-error)|biome-ignore"
        r"|prettier-ignore|oxlint-disable).*"
        r"|/\*\s*(?:eslint|@ts-(?:ignore|nocheck|expect-error)|(?:istanbul|c8|v8) ignore).*?\*/",
        early_exit=r"\bprocess\.(?:really)?[eE]xit\(0?\)",
    )


_TYPED_RETURN = "if (true as boolean) return undefined as never;"
_LINTED_BY = {*_LINTER_SECTIONS, "prettier", "xo", "standard"}

NODE = Ecosystem(
    name="node",
    detect=_detect,
    signs=("*.js", "*.[cm]js", "*.ts", "*.[cm]ts", "*.[jt]sx"),
    runners=(JEST, VITEST, MOCHA, NODE_TEST),
    languages=(
        _language("javascript", ".js .jsx .mjs .cjs", "return;"),
        _language("typescript", ".ts .mts .cts", _TYPED_RETURN),
        _language("tsx", ".tsx", _TYPED_RETURN),
    ),
    tests=r"(setup-?tests?|(jest|vitest)[.-]setup|[^/]*\.(test|spec)-d)\.\w+",
    settings=(
        "jest.config.*",
        "vitest.config.*",
        "vitest.*.config.*",
        "vitest.workspace.*",
        ".mocharc*",
        "mocha.opts",
        "ava.config.*",
        "karma.conf.*",
        "playwright.config.*",
        ".npmrc",
        ".yarnrc*",
        ".taprc",
        "node.config.json",
    ),
    tools={
        "prettier": (".prettierrc*", "prettier.config.*", ".prettierignore"),
        "biome": ("biome.json*",),
        "eslint": ("eslint.config.*", ".eslintrc*", ".eslintignore"),
        "tsc": ("tsconfig*.json",),
    },
    installers={name: f"npm install --global {name}" for name in ("pnpm", "bun")},
    linters=("eslint", "prettier", "biome", "oxlint", "xo", "standard", "tsc", "tsd", "stylelint"),
    manifests=("package.json",),
    lock_files=("package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"),
    runner_settings=_runner_settings,
    missing_module=r"(?:Cannot find (?:module|package)|Failed to resolve import)"
    r" [\"']((?:@[\w.-]+/)?\w[\w.-]*)",
)
