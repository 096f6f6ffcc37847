"""Async code that also blocks, as on git or a parser, kept off the loop that other runs share."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


async def on_own_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """A cancellation is passed on and waited for, so that the coroutine's commands die first."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)
    thread = ThreadPoolExecutor(1)  # the shared pool is small, and this may take an hour
    ended = asyncio.wrap_future(thread.submit(loop.run_until_complete, asyncio.wait([task])))
    thread.shutdown(wait=False)
    ended.add_done_callback(lambda _: loop.close())
    try:
        await asyncio.shield(ended)
    except asyncio.CancelledError:
        if not ended.done():
            loop.call_soon_threadsafe(task.cancel)
            await asyncio.wait([ended])
        raise
    return task.result()
