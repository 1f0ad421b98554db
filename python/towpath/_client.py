"""The calling end of a method."""

from __future__ import annotations

from types import TracebackType
from typing import Any, Generic, Self, TypeVar

from towpath import _native
from towpath._errors import InvalidArgument
from towpath._publisher import Headers
from towpath._records import Response
from towpath._streams import Streamed, StreamReceiver, call_type, send_async
from towpath._waiting import Future, result

Request = TypeVar("Request")
Reply = TypeVar("Reply")
Item = TypeVar("Item")


class Client(Generic[Request, Reply]):
    """Calls one method, at whichever of its servers is least loaded. Made by `Bus.client`.

    A call waits for a server, and its `timeout` reaches that server, as do Ctrl-C and a task's
    cancellation. It raises the handler's error, or `TimedOut` or `PeerLost` if it may have run, or
    `Overloaded` or `TypeMismatch` if it never did. Any thread may use a client.
    """

    __slots__ = ("__weakref__", "_bus", "_raw", "_reply", "_request", "_verb")

    def __init__(
        self,
        bus: object,
        raw_bus: _native.Bus,
        method: str,
        kinds: tuple[object, object],
        options: dict[str, Any],
    ) -> None:
        self._request, streams_requests = call_type(kinds[0])
        self._reply, streams_replies = call_type(kinds[1])
        self._verb = "open" if streams_requests else "stream" if streams_replies else "call"
        self._bus = bus
        self._raw = _native.Client(
            raw_bus, method, self._request, self._reply, streams_requests, streams_replies, options
        )

    def call(
        self,
        request: Request,
        /,
        *,
        headers: Headers | None = None,
        traceparent: str | None = None,
        timeout: float | None = None,
    ) -> Reply:
        """Waits for the reply."""
        reply: Reply = self._start(request, headers, traceparent, timeout, False).result()
        return reply

    async def call_async(
        self,
        request: Request,
        /,
        *,
        headers: Headers | None = None,
        traceparent: str | None = None,
        timeout: float | None = None,
    ) -> Reply:
        """`call`, for asyncio."""
        reply: Reply = await result(self._start(request, headers, traceparent, timeout, False))
        return reply

    def start(
        self,
        request: Request,
        /,
        *,
        headers: Headers | None = None,
        traceparent: str | None = None,
        timeout: float | None = None,
    ) -> Future[Reply]:
        """`call` without waiting, so that one thread can have many in flight."""
        return Future(self._start(request, headers, traceparent, timeout, False), self._bus)

    def start_with_info(
        self,
        request: Request,
        /,
        *,
        headers: Headers | None = None,
        traceparent: str | None = None,
        timeout: float | None = None,
    ) -> Future[Response[Reply]]:
        """`start`, for the reply's headers and times too."""
        return Future(self._start(request, headers, traceparent, timeout, True), self._bus)

    def stream(
        self: Client[Request, Streamed[Item]],
        request: Request,
        /,
        *,
        headers: Headers | None = None,
        traceparent: str | None = None,
        timeout: float | None = None,
    ) -> StreamReceiver[Item]:
        """Starts a call with `Streamed` replies. `timeout` is for the whole of it."""
        self._require("stream")
        given = (None, headers, None, traceparent, None)
        _, replies, canceller = self._raw.open(request, given, timeout)
        return StreamReceiver(replies, self._reply, self._bus, canceller)

    def open(
        self: Client[Streamed[Item], Reply],
        *,
        headers: Headers | None = None,
        traceparent: str | None = None,
        timeout: float | None = None,
    ) -> OpenCall[Item, Reply]:
        """Starts a call with `Streamed` requests. `timeout` is for the whole of it."""
        self._require("open")
        given = (None, headers, None, traceparent, None)
        requests, outcome, canceller = self._raw.open(None, given, timeout)
        if isinstance(outcome, _native.Stream):
            answer: Any = StreamReceiver(outcome, self._reply, self._bus, canceller)
        else:
            answer = Future(outcome, self._bus)
        return OpenCall(requests, self._request, answer, canceller)

    def wait_for_server(self, timeout: float | None = None) -> None:
        """Waits until a server offers the method. Calls need no such wait."""
        self._raw.wait_for_server(timeout).result()

    async def wait_for_server_async(self, timeout: float | None = None) -> None:
        """`wait_for_server`, for asyncio."""
        await result(self._raw.wait_for_server(timeout))

    def _start(
        self,
        request: Request,
        headers: Headers | None,
        traceparent: str | None,
        timeout: float | None,
        with_info: bool,
    ) -> _native.Pending[Any]:
        self._require("call")
        given = (None, headers, None, traceparent, None)
        return self._raw.start(request, given, timeout, with_info)

    def _require(self, verb: str) -> None:
        if verb != self._verb:
            raise InvalidArgument(f"for a method of these types, use {self._verb}()")


class OpenCall(Generic[Request, Reply]):
    """A call whose requests are a stream. Made by `Client.open`.

    Leaving `with call:` normally closes the stream. An exception there, or dropping the call before
    `close`, cancels it, so a server never takes half a stream for the whole.
    """

    __slots__ = ("_answer", "_canceller", "_codec", "_stream")

    def __init__(
        self,
        stream: _native.Stream,
        codec: _native.Codec,
        answer: Future[Reply] | StreamReceiver[Any],
        canceller: _native.Canceller,
    ) -> None:
        self._stream = stream
        self._codec = codec
        self._answer = answer
        self._canceller = canceller

    @property
    def reply(self) -> Future[Reply]:
        """The one reply."""
        if not isinstance(self._answer, Future):
            raise InvalidArgument("this method streams its replies; use replies()")
        return self._answer

    def replies(self: OpenCall[Request, Streamed[Item]]) -> StreamReceiver[Item]:
        """The `Streamed` replies."""
        if isinstance(self._answer, Future):
            raise InvalidArgument("this method has one reply; use reply")
        return self._answer

    def send(self, request: Request, /, *, timeout: float | None = None) -> None:
        """Waits while the server is a whole window behind. After an error nothing was sent."""
        self._stream.send(self._codec, request, timeout, False)

    async def send_async(self, request: Request, /, *, timeout: float | None = None) -> None:
        """`send`, for asyncio. To keep the order, await each before the next."""
        await send_async(self._stream, self._codec, request, timeout)

    def close(self) -> None:
        """Ends the stream of requests after what was sent."""
        self._stream.close()

    def cancel(self) -> None:
        """Cancels the call."""
        self._canceller.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
        else:
            self.cancel()
