"""How files are named, and the keys under which a generation finds them by their paths."""

import re

MODULE, NAMED = "module:", "named:"
"""Before a module's name in lower case, and before one term of such a name."""
IN_FOLDER, UNDER, MANIFEST = "in:", "under:", "manifest:"
"""Before a folder, before one term of a folder's path, and before the folder of a manifest."""

_ENTRY_POINTS = ("__init__", "index", "mod")
_TEST_AFFIX = re.compile(r"^tests?_|_?(tests?|spec)$")


def module_name(path: str) -> str:
    """The name by which code refers to the file: for a package's entry point, the folder's."""
    folder, _, name = path.rpartition("/")
    stem = name.lstrip(".").partition(".")[0]
    return folder.rpartition("/")[2] if stem in _ENTRY_POINTS else stem


def is_entry_point(path: str) -> bool:
    return path.rpartition("/")[2].partition(".")[0] in _ENTRY_POINTS


def subject_of(path: str) -> str:
    """The module that a test or a page of documentation is likely to be about."""
    return _TEST_AFFIX.sub("", module_name(path).lower())
