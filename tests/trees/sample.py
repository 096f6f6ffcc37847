from agentsam.system.project import Project
from agentsam.trees.applying import apply
from agentsam.trees.delivery import publish_branch
from agentsam.trees.snapshots import Snapshots

LINES = "".join(f"{number}\n" for number in range(10))


class Change:
    """A run's start, and a result made from it."""

    def __init__(self, folder, **edits):
        self.project = Project.find(folder)
        self.snapshots = Snapshots(self.project, "run")
        self.start = self.snapshots.capture()
        self.tree = self.snapshots.with_files(self.start.tree, edits)

    def publish(self):
        return publish_branch(self.project, self.start, self.tree, "agentsam/run", "Do it").commit

    def apply(self):
        return [change.path for change in apply(self.project, self.start, self.tree)]


def files_on_disk(root):
    files = (path for path in root.rglob("*") if path.is_file())
    kept = (path for path in files if not {".agentsam", "objects", "agentsam"} & set(path.parts))
    return {path: path.read_bytes() for path in kept}
