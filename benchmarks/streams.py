"""What open event streams cost a server: memory, database reads and CPU, beside one stream.

    python benchmarks/streams.py [--quick] [--store URL]

The server is a process of its own, with its worker. Each stream follows a different waiting run.
Reads are the read transactions of the whole server. Memory is its resident set, from /proc.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from agentsam import App, Run
from agentsam.control.wiring import with_built_ins
from agentsam.engine.app import host_of

TOKEN = "benchmark"


async def listen(run: Run) -> None:
    await run.wait_for_event("go")


def open_app(folder: str, store: str | None) -> App:
    app = with_built_ins(App(store, project=folder))
    app.workflow(listen)
    return app


def serve(folder: str, store: str | None) -> None:
    """Answers each line on standard input with its counters."""
    from agentsam.server.service import Service

    app = open_app(folder, store)
    database, reads = host_of(app).database, 0
    read = database.read

    def counted(*arguments):
        nonlocal reads
        reads += 1
        return read(*arguments)

    def answer() -> None:
        print(service.url, flush=True)
        for _ in sys.stdin:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            megabytes = pages * os.sysconf("SC_PAGESIZE") / 1e6
            print(json.dumps([megabytes, reads, time.process_time()]), flush=True)
        service.stop()

    database.read = counted
    service = Service(app, port=0, token=TOKEN)
    service.work(threading.Thread(target=answer).start)


class Stream:
    """A bare socket, so that the client's own cost stays out of the way."""

    async def open(self, port: int, run_id: str) -> "Stream":
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
        request = f"GET /v1/runs/{run_id}/activity HTTP/1.1\r\nHost: localhost\r\n"
        self._writer.write(f"{request}Authorization: Bearer {TOKEN}\r\n\r\n".encode())
        self.seqs: list[int] = []
        await self.until("run.suspended")
        return self

    async def until(self, event_type: str) -> None:
        async for line in self._reader:
            if line.startswith(b"data: "):
                activity = json.loads(line[6:])
                self.seqs.append(activity["seq"])
                if activity["evidence"]["run_event_type"] == event_type:
                    return
        raise SystemExit(f"A stream closed before {event_type}.")


async def measure(app: App, server: subprocess.Popen, count: int, seconds: float) -> None:
    port = int(server.stdout.readline().rpartition(":")[2])

    def counters() -> list[float]:
        print(file=server.stdin, flush=True)
        return json.loads(server.stdout.readline())

    async def row(streams: list[Stream]) -> tuple[float, float]:
        await asyncio.sleep(2.5)  # until the server has seen where each journal stands
        _, reads, cpu = counters()
        await asyncio.sleep(seconds)
        megabytes, idle_reads, idle_cpu = counters()
        waits = []
        for _ in range(20):
            began = time.perf_counter()
            app.signal(run_ids[0], "noise")
            await streams[0].until("event.received")
            waits.append(time.perf_counter() - began)
            await asyncio.sleep(0.15)
        per_event = (counters()[1] - idle_reads) / len(waits)
        per_second = (idle_reads - reads) / seconds
        print(
            f"{len(streams):7} {megabytes:9.1f} {per_second:12.2f}"
            f" {(idle_cpu - cpu) / seconds:9.1%} {per_event:12.1f} {sorted(waits)[10] * 1000:12.1f}"
        )
        return megabytes, per_second

    run_ids = app.start_many(listen, [()] * count)
    await asyncio.to_thread(app.work, until_idle=True)
    print("streams memory MB idle reads/s  idle CPU  reads/event  delivery ms")
    streams = [await Stream().open(port, run_ids[0])]
    one = await row(streams)
    streams += await asyncio.gather(*(Stream().open(port, run_id) for run_id in run_ids[1:]))
    many = await row(streams)
    app.publish("go")
    await asyncio.gather(*(stream.until("run.completed") for stream in streams))
    for run_id, stream in zip(run_ids, streams, strict=True):
        if stream.seqs != [event.seq for event in app.events(run_id)]:
            raise SystemExit(f"The stream of {run_id} lost or repeated an event.")
    print(f"{count} streams add {many[0] - one[0]:.1f} MB to the server with one.")
    print(f"Idle reads are {many[1] / one[1]:.2f} times those with one stream.")
    print("Every stream got each of its run's events once, in order.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--store", metavar="URL", help="An empty database; by default SQLite.")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve, options.store)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, *sys.argv[1:], "--serve", folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as server:
            size = (50, 4.0) if options.quick else (500, 20.0)
            return asyncio.run(measure(open_app(folder, options.store), server, *size))


if __name__ == "__main__":
    main()
