"""How the cost of a task grows with the width of its fanout. Each node waits for no time at all."""

import argparse
import subprocess
import tempfile
import time

from agentsam import App
from agentsam.tasks import Execution, Node, Task, TaskExecution, Wait, start_task, work_task


def seconds(width: int) -> float:
    instant = Execution(wait=Wait(duration=0))
    nodes = [Node(id=f"n{number}", execution=instant) for number in range(width)]
    wanted = TaskExecution(strategy="map_reduce", nodes=nodes, concurrency=16)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "init", "-q", folder], check=True)
        app, began = App(project=folder), time.perf_counter()
        run_id = start_task(app, Task(objective="Fan out", execution=wanted))
        receipt = work_task(app, run_id, wait=True)
        spent = time.perf_counter() - began
        app.close()
    assert len(receipt.result.output["results"]) == width
    return spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    narrow = 20 if parser.parse_args().quick else 100
    seconds(2)  # imports
    small, large = (min(seconds(width) for _ in range(3)) for width in (narrow, narrow * 10))
    print(f"{narrow} nodes: {small:.2f} s; {narrow * 10} nodes: {large:.2f} s")
    print(f"ratio {large / small:.1f} (target: at most 12)")


if __name__ == "__main__":
    main()
