"""Notices a git command that runs on a worker's event loop, where it holds up every other run."""

import asyncio
import os
import sys
import traceback

found = []


def _watch(event, arguments):
    if event != "subprocess.Popen" or os.path.basename(os.fsdecode(arguments[0])) != "git":
        return
    if type(asyncio._get_running_loop()).__name__ == "WorkflowLoop":
        ours = [frame for frame in traceback.extract_stack() if "/agentsam/" in frame.filename]
        found.append("".join(traceback.format_list(ours[-7:])))


sys.addaudithook(_watch)
