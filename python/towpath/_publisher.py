"""The sending end of a topic."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from towpath import _native
from towpath._errors import TimedOut
from towpath._records import MessageId, PublisherStats
from towpath._waiting import Future, result

T = TypeVar("T")

Headers = Mapping[str, str] | Iterable[tuple[str, str]]


class Publisher(_native.Sender[T], Generic[T]):
    """Sends on one topic, and keeps each message until every destination has handled it.

    Made by `Bus.publisher`. Any thread may use it, and each thread's messages keep their order.
    If it is dropped, its messages are still delivered while the bus is open, or stay in its store.
    """

    __slots__ = ("__weakref__", "_bus", "_line", "_raw")

    def __init__(self, raw: _native.Publisher, bus: object) -> None:
        self._raw = raw
        self._bus = bus
        self._line: tuple[asyncio.AbstractEventLoop, asyncio.Lock] | None = None

    async def send_async(
        self,
        value: T,
        /,
        *,
        key: str | bytes | None = None,
        headers: Headers | None = None,
        id: MessageId | None = None,
        traceparent: str | None = None,
        expire_after: float | None = None,
        timeout: float | None = None,
    ) -> None:
        """`send`, for asyncio. If its task is cancelled, the message may have been queued."""
        waiting = self._send_or_start(value, key, headers, id, traceparent, expire_after, timeout)
        if waiting is not None:
            await result(waiting)
        elif _native.is_turn_over():
            await asyncio.sleep(0)

    def send_tracked(
        self,
        value: T,
        /,
        *,
        key: str | bytes | None = None,
        headers: Headers | None = None,
        id: MessageId | None = None,
        traceparent: str | None = None,
        expire_after: float | None = None,
        timeout: float | None = None,
    ) -> Future[None]:
        """`send`, with a future that succeeds once every destination has handled the message.

        A drain's handler that returns it settles its input only when its output is safe.
        """
        given = (key, headers, id, traceparent, expire_after)
        return Future(self._raw.send_tracked(value, given, timeout, False), self._bus)

    async def send_tracked_async(
        self,
        value: T,
        /,
        *,
        key: str | bytes | None = None,
        headers: Headers | None = None,
        id: MessageId | None = None,
        traceparent: str | None = None,
        expire_after: float | None = None,
        timeout: float | None = None,
    ) -> Future[None]:
        """`send_tracked`, for asyncio. It waits for room; await its future for the outcome."""
        given = (key, headers, id, traceparent, expire_after)
        return await self._send_followed(self._raw.send_tracked, value, given, timeout)

    def send_stored(
        self,
        value: T,
        /,
        *,
        key: str | bytes | None = None,
        headers: Headers | None = None,
        id: MessageId | None = None,
        traceparent: str | None = None,
        expire_after: float | None = None,
        timeout: float | None = None,
    ) -> Future[None]:
        """`send`, with a future that succeeds once the store has synced the message.

        It would then survive a power cut too.
        """
        given = (key, headers, id, traceparent, expire_after)
        return Future(self._raw.send_stored(value, given, timeout, False), self._bus)

    async def send_stored_async(
        self,
        value: T,
        /,
        *,
        key: str | bytes | None = None,
        headers: Headers | None = None,
        id: MessageId | None = None,
        traceparent: str | None = None,
        expire_after: float | None = None,
        timeout: float | None = None,
    ) -> Future[None]:
        """`send_stored`, for asyncio. It waits for room; await its future for the sync."""
        given = (key, headers, id, traceparent, expire_after)
        return await self._send_followed(self._raw.send_stored, value, given, timeout)

    async def _send_followed(
        self,
        send: Callable[..., _native.Pending[Any]],
        value: T,
        given: object,
        timeout: float | None,
    ) -> Future[None]:
        # Waiting for room takes a thread, so tasks do it one at a time, and so in order.
        loop = asyncio.get_running_loop()
        if self._line is None or self._line[0] is not loop:
            self._line = (loop, asyncio.Lock())
        line = self._line[1]
        deadline = None if timeout is None else loop.time() + timeout
        try:
            async with asyncio.timeout_at(deadline):
                await line.acquire()
        except TimeoutError:
            raise TimedOut("timed out behind other sends that wait for room") from None
        try:
            left = None if deadline is None else deadline - loop.time()
            return Future(await result(send(value, given, left, True)), self._bus)
        finally:
            line.release()

    def wait_for_subscribers(self, count: int = 1, *, timeout: float | None = None) -> None:
        """Waits until `count` subscriptions are matched, counting a group's members singly."""
        self._raw.wait_for_subscribers(count, timeout).result()

    async def wait_for_subscribers_async(
        self, count: int = 1, *, timeout: float | None = None
    ) -> None:
        """`wait_for_subscribers`, for asyncio."""
        await result(self._raw.wait_for_subscribers(count, timeout))

    def flush(self, timeout: float | None = None) -> None:
        """Waits until every earlier send was handled or given up.

        Raises `Undelivered` if any was given up since the last flush. After `TimedOut`, which says
        what they wait for, the messages are still on their way.
        """
        self._raw.flush(timeout, False)

    async def flush_async(self, timeout: float | None = None) -> None:
        """`flush`, for asyncio."""
        await result(self._raw.flush(timeout, True))

    def sync(self, timeout: float | None = None) -> None:
        """Waits until the store has synced every earlier send."""
        self._raw.sync(timeout, False)

    async def sync_async(self, timeout: float | None = None) -> None:
        """`sync`, for asyncio."""
        await result(self._raw.sync(timeout, True))

    def finish(self, timeout: float | None = None) -> None:
        """Ends the stream, and waits until every destination has handled it and been told.

        Raises `Undelivered` if any message was ever given up. It may be called again.
        """
        self._raw.finish(timeout, False)

    async def finish_async(self, timeout: float | None = None) -> None:
        """`finish`, for asyncio."""
        await result(self._raw.finish(timeout, True))

    def close(self, timeout: float | None = None) -> None:
        """Flushes and withdraws the publisher, without ending the stream.

        What is unsettled when the wait ends is given up, and counted in `Undelivered`. With a
        store it stays there instead, and only consumers that keep settling are waited for.
        """
        self._raw.close(timeout, False)

    async def close_async(self, timeout: float | None = None) -> None:
        """`close`, for asyncio."""
        await result(self._raw.close(timeout, True))

    def forget_group(self, group: str) -> None:
        """Stops waiting for a group that is gone for good, and gives up its backlog."""
        self._raw.forget_group(group)

    def stored(self) -> int:
        """How many messages its store has ever taken: where a restarted producer resumes."""
        return self._raw.stored()

    def redrive(self, group: str | None = None) -> int:
        """Offers `group` its dead letters again, or every group its own. Returns how many."""
        return self._raw.redrive(group)

    def purge(self, group: str | None = None) -> int:
        """Deletes the dead letters of `group`, or of every group. Returns how many."""
        return self._raw.purge(group)

    def stats(self) -> PublisherStats:
        """Its counts and destinations, as they are now."""
        return self._raw.stats()
