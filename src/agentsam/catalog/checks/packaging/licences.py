"""SPDX expressions, and telling the common licences by their text."""

import re
from collections.abc import Collection
from functools import cache
from typing import Any

FILES = r"(licen[cs]e|copying|unlicense)[^/]*"
STRONG_COPYLEFT = re.compile(r"(A?GPL|SSPL|EUPL|OSL)-")
# The first whose phrases are all there.
_TEXTS = {
    "AGPL-3.0": ["gnu affero general public license version 3,"],
    "LGPL-3.0": ["gnu lesser general public license version 3,"],
    "LGPL-2.1": ["gnu lesser general public license version 2.1,"],
    "GPL-3.0": ["gnu general public license version 3,"],
    "GPL-2.0": ["gnu general public license version 2,"],
    "MPL-2.0": ["mozilla public license version 2.0"],
    "Apache-2.0": ["apache license", "version 2.0"],
    "BSD-3-Clause": ["redistribution and use in source and binary forms", "endorse or promote"],
    "BSD-2-Clause": ["redistribution and use in source and binary forms"],
    "MIT": ["permission is hereby granted, free of charge", "the above copyright notice"],
    "ISC": ["distribute this software for any purpose", "provided that the above copyright"],
    "Unlicense": ["free and unencumbered software released into the public domain"],
}
_OTHER_NAMES = {
    "apache 2": "Apache-2.0",
    "apache 2.0": "Apache-2.0",
    "apache software": "Apache-2.0",
    "apache version 2.0": "Apache-2.0",
    "bsd 2-clause": "BSD-2-Clause",
    "bsd 3-clause": "BSD-3-Clause",
    "gplv2": "GPL-2.0-only",
    "gplv2+": "GPL-2.0-or-later",
    "gplv3": "GPL-3.0-only",
    "gplv3+": "GPL-3.0-or-later",
    "agplv3+": "AGPL-3.0-or-later",
    "gnu affero general public v3": "AGPL-3.0-only",
    "lgplv3": "LGPL-3.0-only",
    "lgplv3+": "LGPL-3.0-or-later",
    "mpl 2.0": "MPL-2.0",
}


@cache
def _licensing() -> Any:
    from license_expression import get_spdx_licensing  # type: ignore[import-untyped]

    return get_spdx_licensing()


def spdx(expression: str) -> str | None:
    """The expression as SPDX writes it, or None if it is not one."""
    try:
        parsed = _licensing().parse(expression, strict=True)
    except Exception:  # the parser raises several unrelated types
        return None
    if parsed is None:
        return None
    unknown = _licensing().unknown_license_keys(parsed)
    return None if any(not key.startswith("LicenseRef-") for key in unknown) else str(parsed)


def recognised(name: str) -> str | None:
    """Also by the names that people and classifiers commonly give."""
    short = re.sub(r".*\((.+)\)$", r"\1", name.strip())
    plain = " ".join(re.sub(r"(?i)\b(the|licen[cs]e)\b|,", " ", short).split())
    return spdx(name) or spdx(plain) or _OTHER_NAMES.get(plain.lower())


def family(identifier: str) -> str:
    """A licence's text is the same for "only" and "or later"."""
    return re.sub(r"-only$|-or-later$|\+$", "", identifier)


def identifiers(expression: str) -> list[str]:
    return [str(key) for key in _licensing().license_keys(expression)]


def is_usable(expression: str, allow: Collection[str], deny: Collection[str]) -> bool:
    """Whether some choice among its alternatives needs only licences that may be used."""
    allowed, denied = ({family(spdx(name) or name) for name in names} for names in (allow, deny))

    def holds(part: Any) -> bool:
        if part.isliteral:
            name = family(str(part).partition(" WITH ")[0])
            return str(part) in allowed or (name not in denied and (not allow or name in allowed))
        return (any if isinstance(part, _licensing().OR) else all)(map(holds, part.args))

    return holds(_licensing().parse(expression))


def identify(text: str) -> str | None:
    """By its opening, since a licence file often goes on to those of bundled code."""
    words = " ".join(text.lower().split())[:1600]
    return next(
        (name for name, phrases in _TEXTS.items() if all(p in words for p in phrases)), None
    )
