"""The receiving end of topics."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Generic, TypeVar

from towpath import _native
from towpath._batch import Batch
from towpath._drain import AsyncLoop, Drain, check_count
from towpath._errors import Closed, TimedOut
from towpath._native import Delivery
from towpath._records import SubscriptionStats
from towpath._waiting import Future, retry

T = TypeVar("T")

# Without a time limit, how long the oldest message waits for a batch to fill.
_PATIENCE = 0.1


class Subscription(Generic[T]):
    """Messages from the topics that match a pattern. Made by `Bus.subscribe` or `Bus.tap`.

    Loop over it with `for` or `async for`, `receive` from it, or `drain` it. In a loop, going on
    to the next delivery settles the last; after `break` or an exception it comes again. A loop or
    a drain ends with the stream, and raises `PeerLost` there if messages may be missing.

    Any thread may use it. Once it is dropped it leaves.
    """

    __slots__ = ("__weakref__", "_bus", "_pattern", "_raw")

    def __init__(self, raw: _native.Subscription, pattern: str, bus: object) -> None:
        self._raw = raw
        self._pattern = pattern
        self._bus = bus

    def __iter__(self) -> Iterator[Delivery[T]]:
        return self._raw.loop(None, 0)

    def __aiter__(self) -> AsyncIterator[Delivery[T]]:
        return AsyncLoop(self._raw, None)

    def receive(self, timeout: float | None = None) -> Delivery[T]:
        """The next message, for you to settle. Raises `Closed` once the stream has ended."""
        return self._found(self._raw.take_one(timeout))[0]

    async def receive_async(self, timeout: float | None = None) -> Delivery[T]:
        """`receive`, for asyncio. A task that is cancelled has taken nothing."""
        raw = self._raw
        return self._found(await retry(lambda: raw.take_one(0), raw.notice, timeout))[0]

    def receive_batch(self, most: int, timeout: float | None = None) -> Batch[T]:
        """Waits for `most` messages, for you to settle.

        It returns fewer when no more can come until these are settled, when the time runs out or,
        without a `timeout`, when the oldest has waited for 0.1 s. With none it fails as `receive`.
        """
        check_count(most, "most")
        raw = self._raw
        found = raw.take_batch(most, _PATIENCE if timeout is None else None, timeout)
        return Batch(self._found(raw.take_batch(most, 0, 0) if found is None else found), raw)

    async def receive_batch_async(self, most: int, timeout: float | None = None) -> Batch[T]:
        """`receive_batch`, for asyncio."""
        check_count(most, "most")
        raw = self._raw
        patience = _PATIENCE if timeout is None else None
        found = await retry(lambda: raw.take_batch(most, patience, 0), raw.notice, timeout)
        return Batch(self._found(raw.take_batch(most, 0, 0) if found is None else found), raw)

    def batches(self, most: int) -> Iterator[Batch[T]]:
        """A loop over `receive_batch`, in which going on to the next batch settles the last."""
        check_count(most, "most")
        while found := self._raw.take_batch(most, _PATIENCE, None):
            with Batch(found, self._raw) as batch:
                yield batch
        self._raw.check_outcome()

    async def batches_async(self, most: int) -> AsyncIterator[Batch[T]]:
        """`batches`, for `async for`."""
        check_count(most, "most")
        raw = self._raw
        while found := await retry(lambda: raw.take_batch(most, _PATIENCE, 0), raw.notice):
            with Batch(found, raw) as batch:
                yield batch
        raw.check_outcome()

    def drain(self, handler: Callable[[Delivery[T]], object], *, concurrency: int = 1) -> None:
        """Calls `handler` for each delivery, on `concurrency` threads, until the stream ends.

        Returning settles the delivery, or if it returns a future, the success of that. An
        exception is a failed attempt, and `Rejected` the last. Messages with equal keys are handled
        one at a time and in order. After Ctrl-C, running handlers finish first.
        """
        Drain(self._raw, self._pattern, handler, concurrency).run()

    async def drain_async(
        self, handler: Callable[[Delivery[T]], Awaitable[object]], *, concurrency: int = 1
    ) -> None:
        """`drain`, on `concurrency` tasks. Cancelling it cancels the running handlers."""
        await Drain(self._raw, self._pattern, handler, concurrency).run_async()

    def drain_batches(
        self, most: int, handler: Callable[[Batch[T]], object], *, concurrency: int = 1
    ) -> None:
        """`drain`, with a `Batch` of what is there already, from 1 to `most` deliveries."""
        check_count(most, "most")
        Drain(self._raw, self._pattern, handler, concurrency, most).run()

    async def drain_batches_async(
        self, most: int, handler: Callable[[Batch[T]], Awaitable[object]], *, concurrency: int = 1
    ) -> None:
        """`drain_batches`, for asyncio."""
        check_count(most, "most")
        await Drain(self._raw, self._pattern, handler, concurrency, most).run_async()

    def leave(self) -> Future[None]:
        """Ends its loops and drains after the messages in hand, and hands the others back.

        It does not wait, so a handler or a signal handler may call it. The future succeeds once
        those in hand are settled.
        """
        return Future(self._raw.leave(), self._bus)

    def stats(self) -> SubscriptionStats:
        """Its counts, as they are now."""
        return self._raw.stats()

    def _found(self, deliveries: list[Delivery[T]] | None) -> list[Delivery[T]]:
        if deliveries is None:
            raise TimedOut(f"timed out waiting for a message on {self._pattern}")
        if not deliveries:
            self._raw.check_outcome()
            raise Closed(f"the subscription to {self._pattern} has ended")
        return deliveries
