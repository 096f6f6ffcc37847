"""Analyses batches of files in processes of their own: every core works, and no file can hang us.

Not `multiprocessing`, which either forks a threaded worker or runs the caller's script again.
"""

import contextlib
import gc
import marshal
import os
import signal
import struct
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from typing import IO, Any

from agentsam.knowledge.documents import Batch, IndexedDocument, analyse

_MAX_PROCESSES = 4
_CPU_SECONDS_PER_FILE = 5
_SIZE = struct.Struct("Q")


def analyse_batches(batches: Iterable[Batch]) -> Iterator[list[tuple[str, IndexedDocument]]]:
    from concurrent.futures import Future, ThreadPoolExecutor

    count = min(_MAX_PROCESSES, os.cpu_count() or 1)
    parsers = [_Parser() for _ in range(count)]
    idle = parsers.copy()

    def work(batch: Batch) -> list[tuple[str, IndexedDocument]]:
        parser = idle.pop()
        try:
            return parser.analyse(batch)
        finally:
            idle.append(parser)

    under_way: deque[Future[list[tuple[str, IndexedDocument]]]] = deque()
    threads = ThreadPoolExecutor(count)
    try:
        for batch in batches:
            under_way.append(threads.submit(work, batch))
            if len(under_way) > 8 * count:  # enough to go on with while the caller commits
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)
        for parser in parsers:
            parser.close()


class _Parser:
    def __init__(self) -> None:
        self._process: Any = None

    def analyse(self, batch: Batch) -> list[tuple[str, IndexedDocument]]:
        import subprocess

        self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the caller; this ends with its input
        )
        with contextlib.suppress(BrokenPipeError):
            _send(self._process.stdin, batch)
        if reply := _receive(self._process.stdout):
            return [(key, IndexedDocument(*fields)) for key, fields in reply]
        status = self.close()
        if status not in (-signal.SIGPROF, -signal.SIGSEGV, -signal.SIGABRT):
            raise ChildProcessError(f"a parser process ended with status {status}")
        if len(batch) > 1:
            return [result for item in batch for result in self.analyse([item])]
        ((key, content, _),) = batch
        return [(key, analyse(content, "text"))]  # by windows, with no parser

    def close(self) -> int | None:
        process, self._process = self._process, None
        if process:
            process.communicate()
        return process.returncode if process else None


def _send(pipe: IO[bytes], value: Any) -> None:
    data = marshal.dumps(value)
    pipe.write(_SIZE.pack(len(data)) + data)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> Any:
    try:
        return marshal.loads(pipe.read(_SIZE.unpack(pipe.read(_SIZE.size))[0]))
    except (struct.error, EOFError):
        return None


def _serve() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    gc.disable()  # analysis makes no cycles, and each collection would walk the word cache
    while batch := _receive(sys.stdin.buffer):
        reply = []
        for key, content, language in batch:
            signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS_PER_FILE)  # its signal ends us
            reply.append((key, tuple(analyse(content, language))))
        _send(sys.stdout.buffer, reply)
    os._exit(0)  # freeing the word cache would only keep the caller waiting


if __name__ == "__main__":
    _serve()
