"""One process's place on the network."""

import atexit
import contextlib
import importlib
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from pathlib import PurePath
from types import TracebackType
from typing import Any, Literal, NoReturn, Self, TypeVar

from towpath import _native
from towpath._client import Client
from towpath._errors import Closed, Error, TimedOut
from towpath._keyring import Keyring, Rights, rights_by_name
from towpath._log import log_event
from towpath._native import KeyPair, PublicKey
from towpath._publisher import Publisher
from towpath._records import DecodeLimits, Event, Forgotten, Stats, UndeliveredMessage
from towpath._server import Server, forget_servers
from towpath._subscription import Subscription
from towpath._types import Schema, codec_of
from towpath._waiting import result, task_id

T = TypeVar("T")
Request = TypeVar("Request")
Reply = TypeVar("Reply")
ServerKeys = PublicKey | Iterable[PublicKey] | None


class Bus:
    """It may listen and connect any number of times; who listens has no bearing on who publishes.

    Addresses are `tcp://host:port`, `ipc://path` and `inproc://name`. Any thread or event loop may
    use a bus. In a forked child, an inherited bus and its handles only raise `Closed`.

    Leaving `with` or `async with` is `close`, for at most `linger`, as are being collected and the
    program's exit. An option that is `None` has the library's default.
    """

    _is_open = False

    def __init__(
        self,
        name: str | None = None,
        *,
        keys: KeyPair | None = None,
        allowed: Iterable[PublicKey] = (),
        limited: Mapping[PublicKey, Rights] | None = None,
        allow_plaintext: bool = False,
        peer_timeout: float | None = None,
        linger: float = 5,
        max_message_bytes: int | None = None,
        max_peers: int | None = None,
        roll_call: bool = True,
        on_event: Callable[[Event], object] | None = None,
    ) -> None:
        """Starts a bus with no links.

        Args:
            name: What peers call it. By default the script's name and the process id.
            keys: With these, every listener encrypts, and admits only `allowed` and `limited`.
            allowed: Who may connect to this bus, with every right.
            limited: Who may connect with fewer rights.
            allow_plaintext: Permits links beyond this host without keys.
            peer_timeout: A peer that is silent for this long is lost.
            linger: How long the end of `with`, or of the program, waits for peers.
            max_message_bytes: The largest encoded message that it sends or takes.
            max_peers: Further peers are refused.
            roll_call: Whether messages are kept for consumers that run but are not linked yet.
            on_event: Gets every event, on the bus's own thread, in place of the logger "towpath".
        """
        options = _options(locals())
        options["name"] = _default_name() if name is None else name
        options["limited"] = {key: rights_by_name(each) for key, each in (limited or {}).items()}
        options["on_event"] = on_event or log_event
        self._linger = linger
        self._raw = _native.Bus(options)
        _open_buses.add(self)
        self._is_open = True
        _close_when_a_worker_exits()

    def listen(self, address: str) -> str:
        """Returns the address with the port that it got, for port 0."""
        return self._raw.listen(address)

    def connect(self, address: str, *, server_key: ServerKeys = None) -> None:
        """Returns at once. The bus keeps connecting, and reconnecting, until `disconnect`.

        For a listener with keys, give its public key, or all that it may have.
        """
        self._raw.connect(address, server_key, False)

    def connect_all(self, address: str, *, server_key: ServerKeys = None) -> None:
        """`connect` to every address of a host name, as that changes: for replicas."""
        self._raw.connect(address, server_key, True)

    def disconnect(self, address: str, timeout: float | None = None) -> None:
        """Undoes a `listen` or a `connect`, and waits for its peers to confirm that."""
        self._raw.disconnect(address, timeout, False)

    async def disconnect_async(self, address: str, timeout: float | None = None) -> None:
        """`disconnect`, for asyncio."""
        await result(self._raw.disconnect(address, timeout, True))

    def wait_for_peers(self, count: int = 1, *, timeout: float | None = None) -> None:
        """Waits until `count` other buses are linked. Topics and calls need no such wait."""
        self._raw.wait_for_peers(count, timeout, False)

    async def wait_for_peers_async(self, count: int = 1, *, timeout: float | None = None) -> None:
        """`wait_for_peers`, for asyncio."""
        await result(self._raw.wait_for_peers(count, timeout, True))

    def keyring(self) -> Keyring:
        """For admitting, revoking and changing keys while the bus runs."""
        return Keyring(self._raw.keyring(), self)

    def publisher(
        self,
        topic: str,
        type: type[T] | Schema,
        *,
        min_destinations: int = 1,
        required_groups: Iterable[str] = (),
        group_timeout: float | None = None,
        budget_bytes: int | None = None,
        compression: Literal["lz4", "zstd"] | None = None,
        expire_after: float | None = None,
        on_undelivered: Callable[[UndeliveredMessage[Any]], object] | None = None,
        store: str | os.PathLike[str] | None = None,
        store_bytes: int | None = None,
        keep_last: bool = False,
    ) -> Publisher[T]:
        """Sends on `topic`, which may have other publishers too.

        Args:
            topic: Dotted segments, such as "flights.us".
            type: `str`, `bytes`, a number, a dataclass, a container of those, or a `Schema`.
            min_destinations: Messages are held while fewer groups and subscriptions are matched.
            required_groups: Messages are held until each of these groups has appeared.
            group_timeout: How long a group without members is waited for. By default for ever.
            budget_bytes: `send` waits while unsettled messages take this much memory.
            compression: Applied to whole batches.
            expire_after: A message that no handler has started by then is dropped, and counted.
            on_undelivered: Gets each message that is given up, on the bus's own thread.
            store: A folder for the messages. A `send` that has returned then survives this
                process, and a restart goes on where it stopped, with the same ids and groups.
            store_bytes: The most that the store takes on disk. By default 1 GiB.
            keep_last: A new destination first gets the newest message of each key.
        """
        options = _options(locals())
        return Publisher(_native.Publisher(self._raw, topic, codec_of(type), options), self)

    def subscribe(
        self,
        pattern: str,
        type: type[T] | Schema | None = None,
        *,
        group: str | None = None,
        producers: int = 1,
        drop_oldest: bool = False,
        budget_bytes: int | None = None,
        prefetch: int | None = None,
        attempts: int | None = None,
        retry_delay: float | None = None,
        settle_within: float | None = None,
        start: Literal["earliest", "now"] | datetime | float | None = None,
        limits: DecodeLimits | None = None,
    ) -> Subscription[T]:
        """Receives from the topics that match `pattern`.

        Args:
            pattern: `*` stands for one segment, and a final `>` for one or more.
            type: What publishers must fit. Without it any is read, and its structs are dicts.
            group: Members share the messages, and take over what a lost one had not settled.
            producers: It ends once this many publishers have finished; with 0, never.
            drop_oldest: When behind, lose the oldest messages rather than slow the publisher.
            budget_bytes: The memory for unsettled messages.
            prefetch: How many a member may hold of each publisher's. By default its pace decides.
            attempts: How often a message is tried before it is given up. By default, for ever.
            retry_delay: The pause before the first retry. It doubles, up to 64 times this.
            settle_within: A message that is in hand for longer goes to another member.
            start: Which kept message a new destination starts with; a number is a `time.time()`.
                By default "earliest" for a group, and "now" without one.
            limits: What decoding one message may cost.
        """
        return self._subscribe(pattern, type, _options(locals()), False)

    def tap(
        self,
        pattern: str,
        type: type[T] | Schema | None = None,
        *,
        producers: int = 1,
        budget_bytes: int | None = None,
        limits: DecodeLimits | None = None,
    ) -> Subscription[T]:
        """A subscription that only watches. It drops the oldest when behind, and slows nobody."""
        return self._subscribe(pattern, type, _options(locals()), True)

    def client(
        self,
        method: str,
        request: type[Request] | Schema | None,
        reply: type[Reply] | Schema | None,
        *,
        attempts: int = 1,
        retry_delay: float | None = None,
        max_calls: int | None = None,
        budget_bytes: int | None = None,
        stream_window_bytes: int | None = None,
        limits: DecodeLimits | None = None,
    ) -> Client[Request, Reply]:
        """Calls `method` at any linked bus that offers it, or this one.

        Args:
            method: A name, as for a topic.
            request: A type as for a publisher, `None` for nothing, or `Streamed` of one.
            reply: The same.
            attempts: Above 1, a call is tried again if its server was overloaded or lost.
            retry_delay: The pause before the first retry.
            max_calls: With this many in flight, a further call raises `Overloaded`.
            budget_bytes: The same for the bytes of their requests.
            stream_window_bytes: How far a stream of replies may run ahead of its reader.
            limits: What decoding one reply may cost.
        """
        return Client(self, self._raw, method, (request, reply), _options(locals()))

    def serve(
        self,
        method: str,
        request: object,
        reply: object,
        handler: Callable[[Any], Any],
        *,
        concurrency: int | None = None,
        max_calls: int | None = None,
        budget_bytes: int | None = None,
        stream_window_bytes: int | None = None,
        limits: DecodeLimits | None = None,
    ) -> Server:
        """Offers `method` until the server or this bus is closed.

        Args:
            method: A name, as for a topic.
            request: A type as for `client`. For `Streamed`, the handler gets a `StreamReceiver`.
            reply: The same. For `Streamed`, the handler yields its replies.
            handler: Takes the request and returns the reply; see also `current_call`. It runs on
                several threads at once. An `async def` runs as tasks of the running event loop,
                which are cancelled when their calls are.
            concurrency: How many threads, or tasks. By default the cores plus 4, or 1,024.
            max_calls: With this many queued or unanswered, a further call is `Overloaded`.
            budget_bytes: The same for the bytes of their requests.
            stream_window_bytes: How far a stream of requests may run ahead of its reader.
            limits: What decoding one request may cost.
        """
        options = _options(locals())
        return Server(self, self._raw, self._linger, method, (request, reply), handler, options)

    def stats(self) -> Stats:
        """This bus's handles and peers, as they are now."""
        return self._raw.stats()

    def peer_stats(self, timeout: float | None = None) -> list[Stats]:
        """Asks every peer for its `stats`, first waiting for a peer if there is none."""
        return self._raw.peer_stats(timeout, False)

    async def peer_stats_async(self, timeout: float | None = None) -> list[Stats]:
        """`peer_stats`, for asyncio."""
        return await result(self._raw.peer_stats(timeout, True))

    def forget_group(
        self, pattern: str, group: str, timeout: float | None = None
    ) -> list[Forgotten]:
        """Has every peer's publishers whose topics match `pattern` stop waiting for `group`."""
        return self._raw.forget_group(pattern, group, timeout, False)

    async def forget_group_async(
        self, pattern: str, group: str, timeout: float | None = None
    ) -> list[Forgotten]:
        """`forget_group`, for asyncio."""
        return await result(self._raw.forget_group(pattern, group, timeout, True))

    def close(self, timeout: float | None = None) -> None:
        """Leaves subscriptions, lets running handlers return, flushes publishers and says goodbye.

        The bus is closed afterwards, whatever this raises: `Undelivered` if messages were left, or
        else `TimedOut`. A delivery that the caller's own loop has not settled goes back.
        """
        self._begin_close(0, is_leaving=False)
        self._raw.close(timeout, False)

    async def close_async(self, timeout: float | None = None) -> None:
        """`close`, for asyncio."""
        self._begin_close(task_id(), is_leaving=False)
        await result(self._raw.close(timeout, True))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._begin_close(0, is_leaving=True)
        with _closing_errors(error is None):
            self._raw.close(self._linger, False)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._begin_close(task_id(), is_leaving=True)
        with _closing_errors(error is None):
            await result(self._raw.close(self._linger, True))

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Bus and its handles cannot be copied or pickled; "
            "give another process the address, and make a bus there"
        )

    def __del__(self) -> None:
        if self._is_open and not sys.is_finalizing():
            self._close_quietly()

    def _subscribe(
        self, pattern: str, kind: object, options: dict[str, Any], is_tap: bool
    ) -> Subscription[Any]:
        codec = None if kind is None else codec_of(kind)
        raw = _native.Subscription(self, self._raw, pattern, codec, options, is_tap)
        return Subscription(raw, pattern, self)

    def _begin_close(self, task: int, is_leaving: bool) -> None:
        self._is_open = False
        _native.abandon(self, task, is_leaving)
        forget_servers(self)

    def _close_quietly(self) -> None:
        self._begin_close(0, is_leaving=True)
        with _closing_errors(False):
            self._raw.close(self._linger, False)


def _options(arguments: dict[str, Any]) -> dict[str, Any]:
    """From a method's `locals()`, as it begins."""
    return {name: value for name, value in arguments.items() if name != "self"}


def _closing_errors(raises_losses: bool) -> contextlib.suppress:
    # Either way, an event or a hook has been told of each message that was left.
    return contextlib.suppress(TimedOut, Closed) if raises_losses else contextlib.suppress(Error)


def _default_name() -> str:
    path = PurePath(sys.argv[0] if sys.argv else "")
    script = path.parent.name if path.name == "__main__.py" else path.name
    name = script if script and not script.startswith("-") else "python"
    return f"{name[:50]}:{os.getpid()}"


_open_buses: weakref.WeakSet[Bus] = weakref.WeakSet()
_worker_with_exit_hook = 0


def _close_all() -> None:
    for bus in list(_open_buses):
        bus._close_quietly()


def _close_when_a_worker_exits() -> None:
    """A process of `multiprocessing` ends without running `atexit`."""
    global _worker_with_exit_hook
    workers = sys.modules.get("multiprocessing")
    if workers and workers.parent_process() and _worker_with_exit_hook != os.getpid():
        _worker_with_exit_hook = os.getpid()
        importlib.import_module("multiprocessing.util").Finalize(None, _close_all, exitpriority=0)


@atexit.register
def _exit() -> None:
    try:
        _close_all()
    finally:
        _native.begin_exit()
