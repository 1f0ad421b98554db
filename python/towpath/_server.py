"""The serving end of a method."""

import asyncio
import contextlib
import contextvars
import inspect
import os
from collections.abc import Callable
from types import TracebackType
from typing import Any, Self

from towpath import _native
from towpath._drain import check_count
from towpath._errors import Cancelled, Error, InvalidArgument, NotFound, TimedOut
from towpath._log import Tracebacks
from towpath._publisher import Headers
from towpath._records import MethodStats
from towpath._streams import StreamReceiver, call_type, send_async
from towpath._waiting import result, retry, watch

# As many threads as `ThreadPoolExecutor` has by default.
_THREADS = min(32, (os.cpu_count() or 1) + 4)
_TASKS = 1024

_current: contextvars.ContextVar[_native.Answer] = contextvars.ContextVar("towpath_call")


class CallContext:
    """What a server knows of a call beside its request."""

    __slots__ = ("_answer", "headers", "peer", "peer_key", "traceparent")

    def __init__(self, answer: _native.Answer) -> None:
        self._answer = answer
        self.headers, self.traceparent, self.peer, self.peer_key = answer.facts()

    @property
    def stop_requested(self) -> bool:
        """Whether its caller has cancelled it or is lost, or its deadline has passed."""
        return self._answer.is_stopped()

    @property
    def remaining(self) -> float | None:
        """The seconds until its deadline, if it has one: the `timeout` for a nested call."""
        return self._answer.time_left()

    def set_reply_headers(self, headers: Headers) -> None:
        """For a successful reply, or the end of a whole stream."""
        self._answer.set_reply_headers((None, headers, None, None, None))


def current_call() -> CallContext:
    """The call that this handler is serving."""
    try:
        return CallContext(_current.get())
    except LookupError:
        raise NotFound("current_call() is for a server's handler, while it runs") from None


class _Method:
    """Runs a handler for one call."""

    def __init__(
        self, name: str, kinds: tuple[object, object], handler: Callable[..., Any]
    ) -> None:
        self.request, self.streams_requests = call_type(kinds[0])
        self.reply, self.streams_replies = call_type(kinds[1])
        self._handler = handler
        self._tracebacks = Tracebacks(name)

    def answer(self, call: _native.Answer) -> None:
        token = _current.set(call)
        try:
            if request := self._read(call):
                outcome = self._handler(*request)
                if self.streams_replies:
                    with contextlib.ExitStack() as stack:
                        if inspect.isgenerator(outcome):
                            stack.callback(outcome.close)
                        stream = call.stream()
                        for item in outcome:
                            stream.send(self.reply, item, None, False)
                        stream.close()
                else:
                    call.respond(self.reply, outcome)
        except BaseException as error:
            self._fail(call, error)
        finally:
            _current.reset(token)

    async def answer_async(self, call: _native.Answer) -> None:
        _current.set(call)
        try:
            if request := self._read(call):
                outcome = self._handler(*request)
                if self.streams_replies:
                    stream = call.stream()
                    async with contextlib.aclosing(outcome):
                        async for item in outcome:
                            await send_async(stream, self.reply, item, None)
                    stream.close()
                else:
                    call.respond(self.reply, await outcome)
        except asyncio.CancelledError:
            call.fail(Cancelled("the handler's task was cancelled"))
            raise
        except BaseException as error:
            self._fail(call, error)
            if not isinstance(error, Exception):
                raise

    def _read(self, call: _native.Answer) -> list[Any]:
        if self.streams_requests:
            return [StreamReceiver(call.stream(), self.request, call)]
        return call.request(self.request)

    def _fail(self, call: _native.Answer, error: BaseException) -> None:
        call.fail(error)
        self._tracebacks.log(error)


def _is_async(handler: Callable[..., Any], streams_replies: bool) -> bool:
    forms = (handler, type(handler).__call__)
    is_coroutine = any(inspect.iscoroutinefunction(form) for form in forms)
    is_generator = any(inspect.isasyncgenfunction(form) for form in forms)
    if is_coroutine and streams_replies:
        raise InvalidArgument("an async handler of Streamed replies must yield them")
    if is_generator and not streams_replies:
        raise InvalidArgument("a handler that yields its replies needs a Streamed reply type")
    return is_coroutine or is_generator


class Server:
    """A method on offer, until it or its bus is closed. Made by `Bus.serve`.

    Leaving `with` or `async with` is `close`, for at most the bus's `linger`.
    """

    def __init__(
        self,
        bus: object,
        raw_bus: _native.Bus,
        linger: float,
        name: str,
        kinds: tuple[object, object],
        handler: Callable[..., Any],
        options: dict[str, Any],
    ) -> None:
        if not callable(handler):
            raise InvalidArgument(f"the handler must be callable, not {type(handler).__name__}")
        method = _Method(name, kinds, handler)
        is_async = _is_async(handler, method.streams_replies)
        default = _TASKS if is_async else _THREADS
        concurrency: int = default if options["concurrency"] is None else options["concurrency"]
        check_count(concurrency, "concurrency")
        try:
            loop = asyncio.get_running_loop() if is_async else None
        except RuntimeError:
            raise InvalidArgument("call serve() on the event loop of an async handler") from None
        self._bus = bus
        self._linger = linger
        self._raw = _native.Server(
            raw_bus,
            name,
            method.request,
            method.reply,
            method.streams_requests,
            method.streams_replies,
            None if is_async else method.answer,
            options | {"concurrency": concurrency},
        )
        _open_servers.add(self)
        if loop is not None:
            self._accepting = loop.create_task(self._accept(method, concurrency))
            self._accepting.add_done_callback(lambda _: self._withdraw())

    def close(self, timeout: float | None = None) -> None:
        """Withdraws the method, and waits until the calls that it has taken are answered.

        After `TimedOut` they go on. It may be called again.
        """
        _open_servers.discard(self)
        self._raw.close(timeout, False)

    async def close_async(self, timeout: float | None = None) -> None:
        """`close`, for asyncio."""
        _open_servers.discard(self)
        await result(self._raw.close(timeout, True))

    def stats(self) -> MethodStats:
        """Its counts, as they are now."""
        return self._raw.stats()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with contextlib.suppress(TimedOut):
            self.close(self._linger)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with contextlib.suppress(TimedOut):
            await self.close_async(self._linger)

    def _withdraw(self) -> None:
        with contextlib.suppress(Error):
            self.close(0)

    async def _accept(self, method: _Method, concurrency: int) -> None:
        loop = asyncio.get_running_loop()
        room = asyncio.Semaphore(concurrency)
        running: dict[asyncio.Task[None], asyncio.Future[None] | None] = {}

        def follow(task: asyncio.Task[None], call: _native.Answer) -> None:
            if task.done():  # it never had to wait
                return
            ended = running[task] = watch(call.ended())
            ended.add_done_callback(lambda _: call.is_stopped() and task.cancel())

        def forget(task: asyncio.Task[None]) -> None:
            del running[task]
            room.release()

        while await room.acquire() and (found := await retry(self._raw.take, self._raw.notice)):
            call = found.pop()
            task = loop.create_task(method.answer_async(call))
            running[task] = None
            task.add_done_callback(forget)
            loop.call_soon(follow, task, call)
        if running:
            await asyncio.wait(list(running))


# A method stays on offer, and its bus open, even if nobody keeps them.
_open_servers: set[Server] = set()


def forget_servers(bus: object) -> None:
    _open_servers.difference_update([each for each in list(_open_servers) if each._bus is bus])
