"""What goes to the logger "towpath"."""

import logging
import traceback

from towpath._errors import Error
from towpath._records import Event

logger = logging.getLogger("towpath")

# Starting before one's peer is normal. If it lasts, `absent` or `stalled` says so.
_ROUTINE = {"unreachable"}
_LOSSES = {"undelivered", "missed", "type_mismatch", "hook_failed", "store_failed"}
_MOST_TRACEBACKS = 100


def log_event(event: Event) -> None:
    if event.cause == "ok" or event.kind in _ROUTINE:
        level = logging.INFO
    else:
        level = logging.ERROR if event.kind in _LOSSES else logging.WARNING
    # A peer's text must not reach a terminal as control sequences.
    message = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in event.message)
    logger.log(level, "%s: %s", event.kind, message, extra={"event": event})


class Tracebacks:
    """Logs a handler's traceback once for each place that it fails in. The library counts them."""

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._seen: set[object] = set()

    def log(self, error: BaseException) -> None:
        if isinstance(error, Error) or len(self._seen) >= _MOST_TRACEBACKS:
            return
        frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        place = (type(error), *frames[-1:])
        if place not in self._seen:
            self._seen.add(place)
            logger.error("the handler of %s raised", self._subject, exc_info=error)
