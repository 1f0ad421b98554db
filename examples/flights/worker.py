"""Rates the flights that producer.cpp sends. Start several, and kill any: nothing is lost.

python3 worker.py tcp://127.0.0.1:7400
"""

import signal
import sys
from dataclasses import dataclass

import towpath


@dataclass
class Flight:
    origin: str
    delay: towpath.Int32
    distance: towpath.Int32


@dataclass
class RatedFlight:
    flight: Flight
    is_late: bool


def work(address: str) -> None:
    with towpath.Bus() as bus:
        rated = bus.publisher("flights.rated", RatedFlight)
        flights = bus.subscribe("flights.raw", Flight, group="raters")
        # Asked to stop, it finishes the batch in hand, and nothing is repeated.
        signal.signal(signal.SIGTERM, lambda *_: flights.leave())
        bus.connect(address)

        for batch in flights.batches(100):
            for delivery in batch:
                flight = delivery.value
                # Passing on the id lets the receiver tell a repeat.
                rated.send(RatedFlight(flight, is_late=flight.delay >= 15), id=delivery.id)
            # Going on to the next batch settles this one, so first see its output handled.
            rated.flush()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    work(sys.argv[1])
