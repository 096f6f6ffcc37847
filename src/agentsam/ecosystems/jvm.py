"""Java and its kin, under Maven or Gradle."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from agentsam.ecosystems.manifests import as_one_setting
from agentsam.ecosystems.model import Detected, Ecosystem, Files, Language
from agentsam.ecosystems.runners.gradle import GRADLE
from agentsam.ecosystems.runners.maven import MAVEN

if TYPE_CHECKING:
    from tree_sitter import Node

_GATES = (
    ("mvnw", "./mvnw -B test"),
    ("pom.xml", "mvn -B test"),
    ("gradlew", "./gradlew test"),
    ("build.gradle", "gradle test"),
    ("build.gradle.kts", "gradle test"),
)
_HARMLESS_ELEMENTS = (
    "dependencies|dependencyManagement|version|[\\w.-]+[.-]version|name|description|url|scm|tag"
    "|developers|contributors|licenses|organization|issueManagement|distributionManagement"
)
_GRADLE_DEPENDENCY = re.compile(
    r"\b\w*([iI]mplementation|[aA]pi|[cC]ompileOnly|[rR]untimeOnly|[aA]nnotationProcessor|kapt)\b"
    r"(\s*\(?\s*(\w+\()?([\"'][^\"']*[\"']|libs\.[\w.]+)\)*|( *,? *\w+: *[\"'][^\"']*[\"'])+)"
    r"|^\s*(version|description)\s*=?\s*[\"'][^\"']*[\"']|(^|\s)//.*",
    re.MULTILINE,
)
_DEFAULTS = {"void_type": "", "boolean_type": "false", "integral_type": "0"}


def _detect(files: Files) -> Detected | None:
    """Plugins are fetched only as they are used, so nothing short of the gate brings them all."""
    choices = (Detected(gate, file, fetch=f"{gate} || true") for file, gate in _GATES)
    return next((found for found in choices if found.source in files.paths), None)


def _runner_settings(name: str, text: str, _: Collection[str]) -> dict[str, Any]:
    """Nearly any part of a build can switch its tests off, so all but dependencies counts."""
    if name == "pom.xml":
        harmless = rf"(?s)<!--.*?-->|<\?.*?\?>|<({_HARMLESS_ELEMENTS})(/>|>.*?</\1>)"
        rest = re.sub(r"<properties>\s*</properties>", "", re.sub(harmless, "", text))
        return as_one_setting([rest.replace(">", "> ").replace("<", " <")], "the build")
    if ".gradle" in name:
        rest = re.sub(r"dependencies\s*\{[\s;]*\}", "", _GRADLE_DEPENDENCY.sub("", text))
        return as_one_setting([rest], "the build")
    return {}


def _early_return(method: Node) -> str:
    returned = method.child_by_field_name("type")
    kind = returned.type if returned else ""
    value = "0" if kind == "floating_point_type" else _DEFAULTS.get(kind, "null")
    return f"if (true) return {value};"


JVM = Ecosystem(
    name="jvm",
    detect=_detect,
    signs=("pom.xml", "*.gradle", "*.gradle.kts"),
    runners=(MAVEN, GRADLE),
    languages=(
        Language(
            name="java",
            suffixes=(".java",),
            functions=frozenset({"method_declaration"}),
            early_return=_early_return,
            assertion=r"(^|\.)(assert\w*|fail|verify\w*|expect\w*)\b",
            test=r"@([\w.]*\.)?(\w*Test|TestFactory)\b|\bvoid test",
            skip=r"@([\w.]*\.)?(Ignore|Disabled\w*|Enabled\w*|Tag|Category)\b|\bassume[A-Z]\w*"
            r"|enabled\s*=\s*false|\bexpected\s*=\s*\w+\.class",
            under_test=r"\borg\.(?:junit|testng)\b|surefire|org\.gradle\.test",
            suppression=r"@Suppress(?:FB)?Warnings\([^)]*\)|//\s*(?:NOPMD|NOSONAR|CHECKSTYLE).*",
            early_exit=r"\bSystem\.exit\(0\)|\bRuntime\.getRuntime\(\)\.halt\(0\)",
        ),
    ),
    tests=r"[^/]*(?-i:Tests?)\.(java|kt|scala|groovy)",
    settings=("junit-platform.properties", "testng.xml"),
    manifests=("pom.xml", "build.gradle", "*.gradle", "*.gradle.kts", "libs.versions.toml"),
    lock_files=("gradle.lockfile",),
    runner_settings=_runner_settings,
)
