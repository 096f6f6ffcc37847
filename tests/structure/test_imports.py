"""What import-linter cannot see: cycles inside a package, and modules that are named in strings."""

import ast
import graphlib
import re
import tomllib
from pathlib import Path

import grimp
import pytest

from tests.structure.source import SOURCE, modules, texts

SETTINGS = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
LAYERS = SETTINGS["tool"]["importlinter"]["contracts"][0]["layers"]
DEPTH = {name: depth for depth, row in enumerate(LAYERS) for name in re.findall(r"\w+", row)}


def test_no_modules_import_each_other_not_even_inside_a_function():
    graph = grimp.build_graph("agentsam", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(imports) > 300
    graphlib.TopologicalSorter(imports).prepare()


def packages_named(text):
    """Those in a module's path. A schema's name, such as agentsam.catalog.v1, is no path."""
    for package, rest in re.findall(r"\bagentsam\.(\w+)([.:]\w*)", text):
        is_module = rest[0] == ":" or rest == "." or any(SOURCE.glob(f"{package}/{rest[1:]}*"))
        if package in DEPTH and is_module:
            yield package


@pytest.mark.slow
def test_no_string_names_a_module_of_a_higher_layer():
    named = {
        (path, package)
        for path, tree in modules().items()
        for text in texts(tree)
        for package in packages_named(text)
    }
    assert {("work/built_in.py", "work"), ("cli/main.py", "cli")} <= named
    for path, package in named:
        own = path.partition("/")[0].removesuffix(".py")
        if own in DEPTH:  # the root package is above them all
            assert own == package or DEPTH[own] < DEPTH[package], f"{path} names {package}"


def test_only_the_root_package_imports_a_package_whose_name_it_works_out():
    pattern = re.compile(r"""import_module[(,] ?f['"]agentsam\.\{""")
    found = [path for path, tree in modules().items() if pattern.search(ast.unparse(tree))]
    assert found == ["__init__.py"]
