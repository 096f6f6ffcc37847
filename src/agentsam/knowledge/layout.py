"""What follows from a generation's paths alone. It is stored, and shared until a path changes."""

import posixpath
from collections import defaultdict

from agentsam.ecosystems.table import PROJECT_FILES
from agentsam.knowledge.names import IN_FOLDER, MANIFEST, MODULE, NAMED, UNDER, module_name
from agentsam.knowledge.roles import roles_of
from agentsam.knowledge.terms import terms


def lay_out(paths: list[str]) -> tuple[list[str], dict[str, list[int]]]:
    """Each file's role, and the files under each key that `names` describes."""
    by_name, by_folder = defaultdict(list), defaultdict(list)
    for file, path in enumerate(paths):
        by_name[module_name(path)].append(file)
        by_folder[path.rpartition("/")[0]].append(file)
    files: dict[str, list[int]] = defaultdict(list)
    for name, members in by_name.items():
        files[MODULE + name.lower()] += members
        for term in set(terms(name)):
            files[NAMED + term] += members
    for folder, members in by_folder.items():
        files[IN_FOLDER + folder] = members
        for term in set(terms(folder)):
            files[UNDER + term] += members
    manifests = [f for f, path in enumerate(paths) if path.rpartition("/")[2] in PROJECT_FILES]
    for file in sorted(manifests, key=lambda f: PROJECT_FILES.index(posixpath.basename(paths[f]))):
        files[MANIFEST + posixpath.dirname(paths[file])].append(file)
    return roles_of(paths), files
