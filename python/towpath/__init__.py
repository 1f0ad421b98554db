"""A brokerless message bus: topics, groups and calls, shared with programs in C++.

    with towpath.Bus() as bus:
        bus.connect("tcp://localhost:7400")
        for delivery in bus.subscribe("orders", group="billing"):
            bill(delivery.value)

A message that `send` accepted is handled by every destination, unless your code gives it up.
Every time is in seconds, and a `timeout` of `None` is for ever. Each call that waits has an
`_async` twin.
"""

from towpath import _native
from towpath._batch import Batch
from towpath._bus import Bus
from towpath._client import Client, OpenCall
from towpath._errors import (
    Abandoned,
    AddressInUse,
    AlreadyExists,
    Cancelled,
    Closed,
    Corrupt,
    Error,
    Failed,
    InputOutputError,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    Overloaded,
    PeerLost,
    ProtocolError,
    Refused,
    Rejected,
    TimedOut,
    Truncated,
    TypeMismatch,
    Undelivered,
    Unreachable,
)
from towpath._keyring import Keyring, Rights
from towpath._layouts import Length
from towpath._native import Delivery, KeyPair, PublicKey
from towpath._publisher import Publisher
from towpath._records import (
    DecodeLimits,
    DestinationStats,
    Event,
    Forgotten,
    Histogram,
    Ledger,
    MessageId,
    MethodStats,
    PeerStats,
    PublisherStats,
    Response,
    Stats,
    StoreStats,
    SubscriptionStats,
    UndeliveredMessage,
)
from towpath._server import CallContext, Server, current_call
from towpath._streams import Streamed, StreamReceiver
from towpath._subscription import Subscription
from towpath._types import (
    Float32,
    Int8,
    Int16,
    Int32,
    Schema,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
)
from towpath._vector import Vector
from towpath._waiting import Future

__version__ = _native.version

__all__ = [
    "Abandoned",
    "AddressInUse",
    "AlreadyExists",
    "Batch",
    "Bus",
    "CallContext",
    "Cancelled",
    "Client",
    "Closed",
    "Corrupt",
    "DecodeLimits",
    "Delivery",
    "DestinationStats",
    "Error",
    "Event",
    "Failed",
    "Float32",
    "Forgotten",
    "Future",
    "Histogram",
    "InputOutputError",
    "Int8",
    "Int16",
    "Int32",
    "InvalidArgument",
    "KeyPair",
    "Keyring",
    "Ledger",
    "Length",
    "LimitExceeded",
    "MessageId",
    "MethodStats",
    "NotFound",
    "OpenCall",
    "Overloaded",
    "PeerLost",
    "PeerStats",
    "ProtocolError",
    "PublicKey",
    "Publisher",
    "PublisherStats",
    "Refused",
    "Rejected",
    "Response",
    "Rights",
    "Schema",
    "Server",
    "Stats",
    "StoreStats",
    "StreamReceiver",
    "Streamed",
    "Subscription",
    "SubscriptionStats",
    "TimedOut",
    "Truncated",
    "TypeMismatch",
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
    "Undelivered",
    "UndeliveredMessage",
    "Unreachable",
    "Vector",
    "current_call",
]
