"""A test's id is "PLACE::NAME", with more names for classes, modules and `describe` blocks.

The place is a file. For Go it is a package's folder, and for Rust the root file of a crate.
"""

import posixpath
import re
from collections.abc import Collection


def place_of(test: str) -> str:
    return test.partition("::")[0]


def names_of(test: str) -> list[str]:
    return test.split("::")[1:]


def shown(test: str) -> str:
    """Go's top package has only a dot for a place."""
    return "the top package" if test == "." else test.removeprefix(".::")


def is_script(test: str) -> bool:
    """JavaScript's and TypeScript's tests have titles, in which no character is special."""
    return place_of(test).endswith(("js", "jsx", "ts", "tsx"))


def whole_test(test: str) -> str:
    """Without the case, such as pytest's "[1-2]" or Go's "/negative"."""
    place, separator, name = test.partition("::")
    return test if is_script(test) else place + separator + re.split(r"[\[/(]", name)[0]


def own_name(test: str) -> str:
    """As its definition has it."""
    return (names_of(whole_test(test)) or [""])[-1]


def is_within(test: str, outer: str) -> bool:
    """Whether it is that test, or one of the cases or tests inside that test or place."""
    return test == outer or outer in places_around(test)


def places_around(test: str) -> list[str]:
    """The tests and places that hold it."""
    return [test[: mark.start()] for mark in re.finditer(r"(?=::|[\[/])", test)]


def homes_of(test: str, paths: Collection[str]) -> list[str]:
    """The files in which its definition may stand, the likeliest first."""
    place = place_of(test)
    if place.endswith(".rs"):
        folder = posixpath.dirname(place) + "/"
        modules = set(names_of(test))
        found = [path for path in paths if path.startswith(folder) and path.endswith(".rs")]
        near = [p for p in found if modules.intersection(re.split(r"[/.]", p.removeprefix(folder)))]
        return [*sorted(near, key=len, reverse=True), *(p for p in found if p == place)]
    if place in paths:
        return [place]
    return sorted(
        path
        for path in paths
        if path.endswith("_test.go") and (posixpath.dirname(path) or ".") == place
    )
