"""What compilers and package managers keep, and how a workspace starts warm but never stale."""

import os
import pwd
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from agentsam.trees.paths import folders_of

_JVM_OUTPUTS = {
    "target": ("pom.xml",),
    "build": ("build.gradle", "build.gradle.kts"),
    ".gradle": ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"),
}
_CARGO_FOLDERS = ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR")


@dataclass(frozen=True)
class Cache:
    folder: Path
    must_be_writable: bool = False
    """Whether its tool fails on a read-only one, so that an empty one serves better."""


def account_home() -> Path:
    """Java asks the account for it, and not the variable."""
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:
        return Path.home()


def gradle_home() -> Path:
    return _named("GRADLE_USER_HOME", account_home() / ".gradle")


def go_settings_file() -> Path:
    return _named("GOENV", _named("XDG_CONFIG_HOME", Path.home() / ".config") / "go/env")


def users_caches() -> list[Cache]:
    """Those that exist. Each is found by content or by version, so none can give an old result."""
    home, go = Path.home(), _go_settings()
    cache, cargo = _named("XDG_CACHE_HOME", home / ".cache"), _named("CARGO_HOME", home / ".cargo")
    go_path = Path(go.get("GOPATH", "").split(os.pathsep)[0] or home / "go")
    maven = account_home() / ".m2"
    moved = re.search(r"<localRepository>\s*(/[^<]*?)\s*<", _text(maven / "settings.xml"))
    caches = [
        Cache(Path(go.get("GOCACHE") or cache / "go-build"), must_be_writable=True),
        Cache(Path(go.get("GOMODCACHE") or go_path / "pkg/mod")),
        Cache(cargo / "registry"),
        Cache(cargo / "git"),
        Cache(Path(moved[1]) if moved else maven / "repository"),
        Cache(maven / "wrapper"),
        Cache(gradle_home() / "caches", must_be_writable=True),
        Cache(gradle_home() / "wrapper", must_be_writable=True),
        Cache(gradle_home() / "jdks"),
        Cache(_named("COREPACK_HOME", cache / "node/corepack")),
        Cache(_named("UV_CACHE_DIR", cache / "uv"), must_be_writable=True),
        Cache(cache / "pre-commit", must_be_writable=True),
        *(Cache(cache / name) for name in ("coursier", "deno")),
        *(Cache(home / name) for name in (".nuget/packages", ".pub-cache/hosted", ".mix")),
    ]
    return [c for c in caches if c.folder.is_absolute() and os.path.isdir(c.folder)]


def build_variables(variables: Mapping[str, str], top: Path, scratch: Path) -> dict[str, str]:
    """Turns off what would let the build of one tree answer for another."""
    # Go repeats a test's last result although a file that its subprocess reads has changed.
    changes = {"GOFLAGS": f"-count=1 {_go_settings().get('GOFLAGS', '')}".strip()}
    # Cargo trusts times, so two trees must never share its output.
    cargo = _named("CARGO_HOME", Path.home() / ".cargo")
    settings = _text(cargo / "config.toml") + _text(cargo / "config")
    shared = [
        name
        for name in _CARGO_FOLDERS
        if not Path(os.path.normpath(top / variables.get(name, ""))).is_relative_to(top)
    ]
    for key in re.findall(r"(?m)^\s*(?:build\.)?(target|build)-dir\s*=", settings):
        shared.append(f"CARGO_BUILD_{key.upper()}_DIR")
    return changes | dict.fromkeys(shared, str(scratch / "cargo"))


def is_jvm_output(root: Path, path: str) -> bool:
    """Maven leaves the classes and resources of deleted sources there, and both leave reports."""
    return any(
        os.path.exists((root / place).with_name(manifest))
        for place in (path, *folders_of(path))
        for manifest in _JVM_OUTPUTS.get(place.rpartition("/")[2], ())
    )


def is_cargo_output(folder: Path) -> bool:
    return os.path.exists(folder / "CACHEDIR.TAG") and any(_fingerprints(folder))


def freeze_fingerprints(target: Path, layer: Path, before_ns: int) -> None:
    """Give a layer over Cargo's `target` its own record of what was built when.

    The record is older than every file of the checkout, so Cargo builds all of those again and
    reuses only what came from registries, whatever the user builds meanwhile.
    """
    usual = {target / profile / ".fingerprint" for profile in ("debug", "release")}
    for record in usual.union(_fingerprints(target)):
        own = layer / record.relative_to(target)
        own.mkdir(parents=True)
        os.setxattr(own, "user.overlay.opaque", b"y")
        for unit in record.glob("*"):
            shutil.copytree(unit, own / unit.name)
            if any(file.stat().st_mtime_ns >= before_ns for file in (own / unit.name).iterdir()):
                shutil.rmtree(own / unit.name)


def _fingerprints(target: Path) -> Iterator[Path]:
    yield from target.glob("*/.fingerprint")
    yield from target.glob("*/*/.fingerprint")


def _go_settings() -> dict[str, str]:
    written = dict(re.findall(r"(?m)^(\w+)=(.*)$", _text(go_settings_file())))
    return written | {name: value for name, value in os.environ.items() if value}


def _named(variable: str, usual: Path) -> Path:
    return Path(os.environ.get(variable) or usual)


def _text(file: Path) -> str:
    return file.read_text(errors="replace") if os.access(file, os.R_OK) else ""
