"""The streams of a call."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Any, Generic, TypeVar, get_args, get_origin

from towpath import _native
from towpath._errors import Closed, TimedOut
from towpath._types import codec_of
from towpath._waiting import result, retry

T = TypeVar("T")


class Streamed(Generic[T]):
    """`Streamed[T]`, for a method's request or reply type, is any number of `T`, in order."""


def call_type(kind: object) -> tuple[_native.Codec, bool]:
    """The codec of one message, and whether there is a stream of them."""
    is_stream = get_origin(kind) is Streamed
    return codec_of(get_args(kind)[0] if is_stream else kind), is_stream


async def send_async(
    stream: _native.Stream, codec: _native.Codec, value: Any, timeout: float | None
) -> None:
    waiting = stream.send(codec, value, timeout, True)
    if waiting is not None:
        await result(waiting)
    elif _native.is_turn_over():
        await asyncio.sleep(0)


class StreamReceiver(Generic[T]):
    """The receiving end of a call's stream, for `for` or `async for`.

    What has arrived stays readable whatever became of the call. After that a loop ends if the
    stream was whole, and otherwise raises what ended the call. If a caller drops it before the
    end, the call is cancelled.
    """

    __slots__ = ("_canceller", "_codec", "_owner", "_stream")

    def __init__(
        self,
        stream: _native.Stream,
        codec: _native.Codec,
        owner: object,
        canceller: _native.Canceller | None = None,
    ) -> None:
        self._stream = stream
        self._codec = codec
        self._owner = owner
        self._canceller = canceller

    def __iter__(self) -> Iterator[T]:
        while found := self._stream.take(self._codec, None):
            yield found[0]

    async def __aiter__(self) -> AsyncIterator[T]:
        while found := await self._take_async(None):
            yield found[0]

    def receive(self, timeout: float | None = None) -> T:
        """The next item. Raises `Closed` after the last of a whole stream."""
        found: list[T] | None = self._stream.take(self._codec, timeout)
        return _item(found)

    async def receive_async(self, timeout: float | None = None) -> T:
        """`receive`, for asyncio. A task that is cancelled has taken nothing."""
        return _item(await self._take_async(timeout))

    def cancel(self) -> None:
        """At the caller, cancels the call."""
        if self._canceller is not None:
            self._canceller.cancel()

    def reply_headers(self) -> dict[str, str]:
        """What the server gave to `set_reply_headers`, once its stream has ended whole."""
        return self._stream.reply_headers()

    async def _take_async(self, timeout: float | None) -> list[T] | None:
        stream = self._stream
        return await retry(lambda: stream.take(self._codec, 0), stream.notice, timeout)


def _item(found: list[T] | None) -> T:
    if found is None:
        raise TimedOut("timed out waiting for an item of the stream; the call goes on")
    if not found:
        raise Closed("the stream has ended")
    return found[0]
