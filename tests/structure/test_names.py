"""A class's name says which class it is."""

import ast
from collections import defaultdict

from tests.structure.source import modules

# The public API shows both of each.
PUBLIC_TWICE = {"Evidence", "Wait"}


def test_no_class_name_is_defined_twice():
    homes = defaultdict(list)
    for path, tree in modules().items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(path)
    twice = {name: paths for name, paths in homes.items() if len(paths) > 1}
    assert {name: twice[name] for name in twice.keys() - PUBLIC_TWICE} == {}
