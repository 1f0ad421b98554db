"""One exception for each of the library's error codes."""

from collections.abc import Mapping
from typing import ClassVar


class Error(Exception):
    """The base of all. The message gives the cause and, where there is one, the remedy.

    One that a handler raises reaches the caller or the publisher with its class and `details`.
    """

    code: ClassVar[str] = "failed"

    def __init__(self, message: str = "", details: Mapping[str, str] | None = None) -> None:
        super().__init__(message or self.code)
        self.details = dict(details or {})


class TimedOut(Error, TimeoutError):
    """The time limit passed first."""

    code = "timed_out"


class Cancelled(Error):
    """The work was cancelled."""

    code = "cancelled"


class Closed(Error):
    """The stream, handle or bus has ended."""

    code = "closed"


class InvalidArgument(Error, ValueError, TypeError):
    """A bad name, address, option or value. For a value, the detail "path" names the member."""

    code = "invalid_argument"


class Truncated(Error):
    """The input ended inside a value."""

    code = "truncated"


class Corrupt(Error):
    """The input is not what its type says."""

    code = "corrupt"


class LimitExceeded(Error):
    """A size, count or depth is over a stated limit."""

    code = "limit_exceeded"


class InputOutputError(Error, OSError):
    """The operating system refused a read or a write."""

    code = "io_error"


class AddressInUse(Error, OSError):
    """Something else listens there."""

    code = "address_in_use"


class Unreachable(Error, ConnectionError):
    """Nothing answers there."""

    code = "unreachable"


class Refused(Error):
    """The peer answered, and said no."""

    code = "refused"


class TypeMismatch(Error):
    """The reader cannot read what the writer writes."""

    code = "type_mismatch"


class ProtocolError(Error):
    """The peer broke the protocol."""

    code = "protocol_error"


class PeerLost(Error, ConnectionError):
    """The peer went silent. Work that was sent to it may have run."""

    code = "peer_lost"


class Undelivered(Error):
    """Some messages were not handled. The detail "count" says how many."""

    code = "undelivered"


class Rejected(Error):
    """The receiver turned the message down. Raised by a handler, it ends all attempts."""

    code = "rejected"


class Overloaded(Error):
    """There was no room, and the work never ran."""

    code = "overloaded"


class Abandoned(Error):
    """Whoever owed the result went without giving it."""

    code = "abandoned"


class Failed(Error):
    """A handler raised an exception of another class. The detail "exception" names that."""


class NotFound(Error, LookupError):
    """What was named is not there."""

    code = "not_found"


class AlreadyExists(Error):
    """The name or file is taken."""

    code = "already_exists"


# As numbered on the wire.
_CLASSES: dict[int, type[Error]] = {
    1: TimedOut,
    2: Cancelled,
    3: Closed,
    4: InvalidArgument,
    5: Truncated,
    6: Corrupt,
    7: LimitExceeded,
    8: InputOutputError,
    9: AddressInUse,
    10: Unreachable,
    11: Refused,
    12: TypeMismatch,
    13: ProtocolError,
    14: PeerLost,
    15: Undelivered,
    16: Rejected,
    17: Overloaded,
    18: Abandoned,
    19: Failed,
    20: NotFound,
    21: AlreadyExists,
}
_NUMBERS = {kind.code: number for number, kind in _CLASSES.items()}

for _kind in (Error, *_CLASSES.values()):
    _kind.__module__ = "towpath"


def from_parts(number: int, message: str, details: dict[str, str]) -> Error:
    return _CLASSES.get(number, Failed)(message, details)


def _text(value: object) -> str:
    try:
        return str(value).encode(errors="backslashreplace").decode()
    except Exception:
        return "(it cannot be printed)"


def to_parts(error: BaseException) -> tuple[int, str, dict[str, str]]:
    failed = _NUMBERS["failed"]
    message = _text(error)
    if isinstance(error, Error):
        details = getattr(error, "details", {})  # a subclass may not have called `__init__`
        as_text = {_text(name): _text(value) for name, value in details.items()}
        return _NUMBERS.get(error.code, failed), message, as_text
    if isinstance(error, GeneratorExit):
        return failed, "its consumer stopped without settling it", {}
    name = type(error).__name__
    return failed, f"{name}: {message}" if message else name, {"exception": name}
