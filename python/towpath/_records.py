"""Plain values that the library reports. Counts are of messages, and times are in seconds."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from towpath._errors import Error

T = TypeVar("T")


class MessageId(NamedTuple):
    """Names a message for good: a repeat has the same id."""

    publisher: int
    sequence: int

    def derived(self, index: int) -> "MessageId":
        """An id for the `index`th message that is made from this one, the same as in C++."""
        mask = 2**64 - 1
        mixed = (self.publisher + (index + 1) * 0x9E37_79B9_7F4A_7C15) & mask
        mixed = ((mixed ^ mixed >> 30) * 0xBF58_476D_1CE4_E5B9) & mask
        mixed = ((mixed ^ mixed >> 27) * 0x94D0_49BB_1331_11EB) & mask
        return MessageId(mixed ^ mixed >> 31, self.sequence)


@dataclass(frozen=True, kw_only=True)
class DecodeLimits:
    """What decoding one value may cost. `None` keeps the library's limit."""

    max_bytes: int | None = None
    max_memory_bytes: int | None = None
    max_depth: int | None = None


@dataclass(frozen=True)
class Event:
    """Something that happened to a bus, which no call's result tells."""

    kind: str
    """Such as "peer_up", "peer_lost", "type_mismatch", "stalled" or "handler_failed"."""
    peer: str
    topic: str
    cause: str
    """An error's `code`, or "ok"."""
    message: str
    """One sentence for people. It may quote a peer, so it can hold any characters."""


@dataclass(frozen=True)
class UndeliveredMessage(Generic[T]):
    """A message that was given up for one destination."""

    value: T
    topic: str
    id: MessageId
    key: str
    headers: dict[str, str]
    destination: str
    reason: Error
    may_have_been_handled: bool
    """It had been sent, and its outcome never came back."""


@dataclass(frozen=True)
class Response(Generic[T]):
    """A reply with what travels beside it."""

    value: T
    headers: dict[str, str]
    queue_time: float
    run_time: float
    server: str


@dataclass(frozen=True)
class Ledger:
    """A destination's account. Always, accepted = handled + reported + dropped + pending."""

    accepted: int
    handled: int
    reported: int
    dropped: int
    pending: int


@dataclass(frozen=True)
class DestinationStats:
    """A group, or a subscription without one, as a publisher sees it."""

    name: str
    is_group: bool
    members: int
    ledger: Ledger
    retries: int
    expired: int
    missed: int
    parked: int
    oldest_pending: float
    waiting_for: str
    dead_letters: int


@dataclass(frozen=True)
class StoreStats:
    """A publisher's store. A group's lag is its `ledger.pending`."""

    folder: str
    bytes: int
    limit_bytes: int
    first: int
    """The sequence number of the oldest message that it keeps."""
    stored: int
    synced: int
    dead_letters: int
    syncs: int
    sync_time: float
    error: str
    """Why it takes nothing more; empty if all is well."""


@dataclass(frozen=True)
class PublisherStats:
    """Counts since the publisher was made."""

    topic: str
    type: str
    id: int
    sent: int
    sent_bytes: int
    held: int
    unrouted: int
    unsettled_bytes: int
    total: Ledger
    destinations: list[DestinationStats]
    retries: int
    expired: int
    missed: int
    mismatches: int
    oldest_pending: float
    waiting_for: str
    store: StoreStats | None


@dataclass(frozen=True)
class Histogram:
    """How long handlers took. The last count has no upper bound."""

    bounds: list[float]
    counts: list[int]
    sum: float


@dataclass(frozen=True)
class SubscriptionStats:
    """Counts since the subscription was made."""

    pattern: str
    group: str
    type: str
    id: int
    publishers: int
    received: int
    handled: int
    failed: int
    dropped: int
    returned: int
    pending: int
    pending_bytes: int
    handler_time: Histogram
    retries: int
    set_aside: int
    expired: int
    missed: int
    mismatches: int
    last_error: str
    is_tap: bool


@dataclass(frozen=True)
class PeerStats:
    """A bus that has a session with this one."""

    name: str
    id: int
    address: str
    key: str
    connected: bool
    reconnects: int
    bytes_sent: int
    bytes_received: int
    shared_memory: bool


@dataclass(frozen=True)
class MethodStats:
    """The calls of a method that a bus serves."""

    name: str
    request_type: str
    reply_type: str
    answered: int
    failed: int
    pending: int


@dataclass(frozen=True)
class Stats:
    """One consistent view of a bus."""

    name: str
    id: int
    publishers: list[PublisherStats]
    subscriptions: list[SubscriptionStats]
    methods: list[MethodStats]
    peers: list[PeerStats]
    events_dropped: int


@dataclass(frozen=True)
class Forgotten:
    """What one publisher answered to `Bus.forget_group`."""

    peer: str
    topic: str
    pending: int
    error: Error | None
    """Why the group was not forgotten."""
