"""The user's settings for build tools, less their passwords.

They name mirrors, and Maven and Gradle find a cached package only under the mirror that it came
from.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from agentsam.runtimes.confinement import expanded
from agentsam.runtimes.environments.caches import account_home, go_settings_file, gradle_home
from agentsam.system.redaction import has_secret_shape

_SECRET_WORD = r"(?:pass|pwd|token|secret|key|auth|credential)"
_SECRET_LINE = re.compile(rf"[^=]*{_SECRET_WORD}", re.I)
_SECRET_ELEMENT = re.compile(
    rf"<!--.*?-->|<(servers|proxies|[\w.-]*{_SECRET_WORD}[\w.-]*)>.*?</\1>", re.I | re.S
)
_SECRET_SETTING = re.compile(r"(?im)^\s*[\w-]*(extraheader|token|pass|password)\s*=.*")
_ALSO_IN_HOME = (
    "~/.gitconfig",
    "~/.config/git/config",
    "~/.config/pip/pip.conf",
    "~/.pip/pip.conf",
    "~/.config/uv/uv.toml",
)
_LOGIN_IN_A_URL = re.compile(r"(?<=://)(?!git@)[^/\s<]+@")


def cleaned_settings() -> Iterator[tuple[Path, bytes]]:
    files = [
        account_home() / ".m2/settings.xml",
        account_home() / ".m2/toolchains.xml",
        gradle_home() / "gradle.properties",
        go_settings_file(),
        Path.home() / ".npmrc",
    ]
    scripts = [*gradle_home().glob("init.gradle*"), *gradle_home().glob("init.d/*")]
    for file in (*files, *scripts):
        if not (os.path.isfile(file) and os.access(file, os.R_OK)):
            continue
        text = _LOGIN_IN_A_URL.sub("", os.fsdecode(file.read_bytes()))
        if file in scripts:
            text = "" if re.search(_SECRET_WORD, text, re.I) else text
        elif file.suffix == ".xml":
            text = _SECRET_ELEMENT.sub("", text)
        else:
            lines = re.sub(r"\\\r?\n", "", text).splitlines(keepends=True)
            text = "".join(line for line in lines if not _SECRET_LINE.match(line))
        yield file, b"" if has_secret_shape(text) else os.fsencode(text)


def cleaned_for_agents() -> Iterator[tuple[Path, bytes]]:
    """Those that only a command which reads all of home sees, where they hold a login."""
    for file in expanded(_ALSO_IN_HOME):
        if os.path.isfile(file) and os.access(file, os.R_OK):
            text = os.fsdecode(file.read_bytes())
            if (cleaned := _SECRET_SETTING.sub("", _LOGIN_IN_A_URL.sub("", text))) != text:
                yield file, os.fsencode(cleaned)
