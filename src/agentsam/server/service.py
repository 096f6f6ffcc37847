"""The listening server and the worker beside it."""

import contextlib
import signal
import socket
import threading
from collections.abc import Callable, Iterator

import uvicorn

from agentsam.contracts.errors import invalid
from agentsam.engine.app import App, host_of
from agentsam.engine.worker import new_worker
from agentsam.server.application import make_application

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8787
_REQUESTS_GRACE_SECONDS = 10


class Service(uvicorn.Server):
    """It listens from the moment that it is made. Port 0 takes any free one."""

    def __init__(
        self,
        app: App,
        host: str = DEFAULT_HOST,
        port: int = DEFAULT_PORT,
        *,
        token: str | None = None,
        worker: bool = True,
    ) -> None:
        application = make_application(app, token, [host])
        config = uvicorn.Config(
            application,
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=_REQUESTS_GRACE_SECONDS,
        )
        super().__init__(config)
        self._hub = application.state.server.hub
        self._worker = new_worker(host_of(app)) if worker else None
        self._socket = _listen(host, port)
        self._failure: BaseException | None = None
        self._on_ready: Callable[[], object] = lambda: None
        shown = {"0.0.0.0": DEFAULT_HOST, "::": "::1"}.get(host, host)
        shown = f"[{shown}]" if ":" in shown else shown
        self.url = f"http://{shown}:{self._socket.getsockname()[1]}"

    def work(self, on_ready: Callable[[], object] = lambda: None) -> None:
        """Serve until SIGTERM, Ctrl-C or `stop`, and then let the steps under way finish."""
        self._on_ready = on_ready
        if threading.current_thread() is threading.main_thread():
            # uvicorn raises its signal again when it is done, and the worker needs longer.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: self.stop())
        with self._socket, self._working():
            self.run([self._socket])
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        """From any thread. Asked twice, it does not wait for steps."""
        self.should_exit = True
        if self._worker:
            self._worker.stop()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._hub.dismiss_all()
        await super().shutdown(sockets)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        if (worker := self._worker) is None:
            yield
            return

        def work() -> None:
            try:
                worker.run()
            except BaseException as error:
                self._failure = error
            self.should_exit = True  # a server that has lost its worker must not look healthy

        thread = threading.Thread(target=work, name="agentsam-worker")
        thread.start()
        try:
            yield
        finally:
            if not worker.stopped:
                worker.stop()
            thread.join()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise invalid(f"Cannot listen on {host} port {port}: {reason}.") from None
    # asyncio would set this only on a socket that was made with IPPROTO_TCP spelt out.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
