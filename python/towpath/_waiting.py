"""The library's futures on an event loop.

No thread of the library's runs Python for this. It writes to a descriptor that the loop watches,
and whatever is received is taken by the task that asked, so cancelling that task loses nothing.
"""

from __future__ import annotations

import asyncio
import itertools
import weakref
from collections.abc import Callable, Generator
from typing import Any, Generic, TypeVar

from towpath import _native
from towpath._errors import TimedOut

T = TypeVar("T")


class _Bridge:
    """One event loop's waits."""

    def __init__(self) -> None:
        self.waker = _native.Waker()
        self.tokens = itertools.count()
        self.waiters: weakref.WeakValueDictionary[int, asyncio.Future[None]]
        self.waiters = weakref.WeakValueDictionary()

    def wake(self) -> None:
        for token in self.waker.take():
            _resolve(self.waiters.pop(token, None))


_bridges: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Bridge]
_bridges = weakref.WeakKeyDictionary()
# A loop holds its tasks weakly, and these futures are all that holds one that waits for us.
_awaited: set[asyncio.Future[None]] = set()


def _resolve(waiter: asyncio.Future[None] | None) -> None:
    if waiter is not None and not waiter.done():
        waiter.set_result(None)


def watch(pending: _native.Pending[Any]) -> asyncio.Future[None]:
    """A future of the running loop that is done once `pending` is ready, for the caller to hold."""
    loop = asyncio.get_running_loop()
    bridge = _bridges.get(loop)
    if bridge is None:
        bridge = _bridges[loop] = _Bridge()
        loop.add_reader(bridge.waker.fileno(), bridge.wake)
    token = next(bridge.tokens)
    waiter = bridge.waiters[token] = loop.create_future()
    bridge.waker.watch(pending, token)
    return waiter


async def until_ready(pending: _native.Pending[Any], timeout: float | None = None) -> bool:
    """False if the time ran out first."""
    if pending.ready():
        return True
    waiter = watch(pending)
    timer = None if timeout is None else waiter.get_loop().call_later(timeout, _resolve, waiter)
    _awaited.add(waiter)
    try:
        await waiter
    finally:
        _awaited.discard(waiter)
        if timer is not None:
            timer.cancel()
    return pending.ready()


async def result(pending: _native.Pending[T]) -> T:
    """Cancelling the task cancels the work."""
    try:
        await until_ready(pending)
    except BaseException:
        pending.cancel()
        raise
    return pending.result()


async def retry(
    attempt: Callable[[], T | None],
    notice: Callable[[], _native.Pending[None]],
    timeout: float | None = None,
) -> T | None:
    """Repeats `attempt` at each notice until it finds something. `None` if the time runs out."""
    if _native.is_turn_over():
        await asyncio.sleep(0)
    now = asyncio.get_running_loop().time
    deadline = None if timeout is None else now() + timeout
    while (found := attempt()) is None:
        left = None if deadline is None else deadline - now()
        if left is not None and not left > 0:
            break
        changed = notice()
        try:
            if (found := attempt()) is not None:
                break
            await until_ready(changed, left)
        finally:
            changed.cancel()
    return found


def task_id() -> int:
    return id(asyncio.current_task())


class Future(Generic[T]):
    """A result that comes later. Wait for it on any thread with `result`, or `await` it.

    Dropping it, running out of time and cancelling a task that awaits it leave the work alone.
    """

    __slots__ = ("_bus", "_pending")

    def __init__(self, pending: _native.Pending[T], bus: object) -> None:
        self._pending = pending
        self._bus = bus

    def done(self) -> bool:
        """Whether there is a result, good or bad."""
        return self._pending.ready()

    def cancel(self) -> None:
        """Asks the work to stop. A message that was sent is not recalled."""
        self._pending.cancel()

    def result(self, timeout: float | None = None) -> T:
        """The value, or raises the work's error. `done` tells its `TimedOut` from this wait's."""
        return self._read(self._pending.wait(timeout))

    async def result_async(self, timeout: float | None = None) -> T:
        """`result`, for asyncio."""
        return self._read(await until_ready(self._pending, timeout))

    def __await__(self) -> Generator[Any, None, T]:
        return self.result_async().__await__()

    def _read(self, is_ready: bool) -> T:
        if not is_ready:
            raise TimedOut("timed out waiting for a result; the work goes on")
        return self._pending.result()
