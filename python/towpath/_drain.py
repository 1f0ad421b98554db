"""Loops for asyncio, and handlers on threads or tasks. The library decides what may run when."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Self

from towpath import _native
from towpath._batch import Batch
from towpath._errors import InvalidArgument
from towpath._log import Tracebacks
from towpath._native import Delivery
from towpath._waiting import Future, retry, task_id

_FUTURES = (Future, concurrent.futures.Future)


def check_count(count: int, name: str) -> None:
    if not isinstance(count, int) or not 1 <= count < 2**32:
        raise InvalidArgument(f"{name} must be an int from 1 to {2**32 - 1}, not {count!r}")


def _await_all(events: list[threading.Event]) -> None:
    # In slices, since a Ctrl-C that comes just before a wait does not interrupt it.
    for event in events:
        while not event.wait(0.05):
            pass


class AsyncLoop:
    """What `async for` holds. Dropping it, as leaving the loop does, abandons its delivery."""

    __slots__ = ("_loop", "_notice")

    def __init__(self, source: _native.Subscription, lanes: _native.Lanes | None) -> None:
        self._loop = source.loop(lanes, task_id())
        self._notice = source.notice

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Delivery[Any]:
        loop = self._loop
        if _native.is_turn_over():
            loop.rest()
            await asyncio.sleep(0)
        delivery = loop.poll()
        while delivery is None:
            delivery = await retry(loop.poll, self._notice)
        return delivery


class Drain:
    """One run of a handler over a subscription. With a `batch` of 0 it takes single deliveries."""

    def __init__(
        self,
        source: _native.Subscription,
        pattern: str,
        handler: Callable[[Any], Any],
        concurrency: int,
        batch: int = 0,
    ) -> None:
        check_count(concurrency, "concurrency")
        if not callable(handler):
            raise InvalidArgument(f"the handler must be callable, not {type(handler).__name__}")
        self._source = source
        self._handler = handler
        self._concurrency = concurrency
        self._is_batched = batch > 0
        self._tracebacks = Tracebacks(pattern)
        self._lanes = _native.Lanes(source, concurrency, batch)

    def run(self) -> None:
        try:
            if self._concurrency == 1:
                self._run_lane()
            else:
                self._run_threads()
        finally:
            self._lanes.end()
        self._source.check_outcome()

    async def run_async(self) -> None:
        tasks = [asyncio.create_task(self._run_lane_async()) for _ in range(self._concurrency)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            try:
                await asyncio.wait(tasks)
            finally:
                self._lanes.end()
        self._source.check_outcome()

    def _run_threads(self) -> None:
        fatal: list[BaseException] = []

        def run_lane(ended: threading.Event) -> None:
            try:
                self._run_lane()
            except BaseException as error:
                fatal.append(error)
                self._lanes.stop()
            finally:
                ended.set()

        # Not `join`, which takes a thread for ended once Ctrl-C has interrupted it.
        lanes: list[threading.Event] = []
        try:
            for index in range(self._concurrency):
                ended = threading.Event()
                threading.Thread(
                    target=contextvars.copy_context().run,
                    args=(run_lane, ended),
                    name=f"towpath-drain-{index}",
                    daemon=True,
                ).start()
                lanes.append(ended)
            _await_all(lanes)
        finally:
            self._lanes.stop()
            _await_all(lanes)
        if fatal:
            raise fatal[0]

    def _work(self) -> Iterator[Any]:
        if self._is_batched:
            return self._batches()
        return self._source.loop(self._lanes, 0)

    def _work_async(self) -> AsyncIterator[Any]:
        if self._is_batched:
            return self._batches_async()
        return AsyncLoop(self._source, self._lanes)

    def _batches(self) -> Iterator[Batch[Any]]:
        while found := self._source.take_for(self._lanes, 0, None):
            with Batch(found, self._source) as batch:
                yield batch

    async def _batches_async(self) -> AsyncIterator[Batch[Any]]:
        source, task = self._source, task_id()
        while found := await retry(lambda: source.take_for(self._lanes, task, 0), source.notice):
            with Batch(found, source) as batch:
                yield batch

    def _run_lane(self) -> None:
        handler = self._handler
        for work in self._work():
            try:
                outcome = handler(work)
                if isinstance(outcome, _FUTURES):
                    outcome = outcome.result()
            except BaseException as error:
                self._fail(work, error)
            else:
                if outcome is not None:
                    _check_finished(outcome)

    async def _run_lane_async(self) -> None:
        handler = self._handler
        task = asyncio.current_task()
        assert task is not None
        async for work in self._work_async():
            try:
                outcome = handler(work)
                while outcome is not None and inspect.isawaitable(outcome):
                    outcome = await outcome
                if isinstance(outcome, concurrent.futures.Future):
                    outcome = await asyncio.wrap_future(outcome)
            except asyncio.CancelledError as error:
                work._conclude(error)
                if task.cancelling():  # or else it was something that the handler awaited
                    raise
            except BaseException as error:
                self._fail(work, error)
            else:
                if outcome is not None:
                    _check_finished(outcome)
            if task.cancelling():  # the handler caught that, and may have stopped half-way
                work._conclude(asyncio.CancelledError())
                raise asyncio.CancelledError

    def _fail(self, work: Delivery[Any] | Batch[Any], error: BaseException) -> None:
        work._conclude(error)
        if not isinstance(error, Exception):
            raise error
        self._tracebacks.log(error)


def _check_finished(outcome: object) -> None:
    """A handler that only made a coroutine or a generator has handled nothing."""
    if inspect.iscoroutine(outcome):
        outcome.close()
    if inspect.isawaitable(outcome):
        raise InvalidArgument("the handler returned something to await; use drain_async")
    if inspect.isgenerator(outcome) or inspect.isasyncgen(outcome):
        raise InvalidArgument("the handler is a generator, which nothing would run")
