"""Python to Python between two processes over ipc, against pyzmq: compare.py [FILTER]

Each figure is the median of BENCH_ROUNDS trials (5), which alternate between the two. A rate is
timed at the sender, from a first message that has arrived until the receiver has confirmed the
last. Towpath's receiver is in a group, and settles every message; pyzmq's confirms only the end.
"""

import asyncio
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass

import zmq
import zmq.asyncio

import towpath

PAYLOAD = bytes(64)
TRIALS = int(os.environ.get("BENCH_ROUNDS", "5"))


@dataclass
class Flight:
    date: str
    delay: towpath.Int32
    distance: towpath.Int32
    origin: str
    destination: str


FLIGHT = Flight("2001/01/01 00:47", 66, 1750, "DTW", "LAS")


def towpath_send(address, count, value=PAYLOAD):
    with towpath.Bus() as bus:
        bus.connect(address)
        out = bus.publisher("bench", type(value))
        out.send(value)
        out.flush()
        start = time.perf_counter()
        for _ in range(count):
            out.send(value)
        out.finish()
        elapsed = time.perf_counter() - start
        assert out.stats().total.handled == count + 1
    return count / elapsed


def towpath_receive(address, count):
    with towpath.Bus() as bus:
        bus.listen(address)
        size = 0
        for delivery in bus.subscribe("bench", group="workers"):
            size += len(delivery.value)
    assert size == (count + 1) * len(PAYLOAD)


def towpath_send_flights(address, count):
    return towpath_send(address, count, FLIGHT)


def towpath_receive_flights(address, count):
    with towpath.Bus() as bus:
        bus.listen(address)
        distance = 0
        for delivery in bus.subscribe("bench", Flight, group="workers"):
            distance += delivery.value.distance
    assert distance == (count + 1) * FLIGHT.distance


async def towpath_send_async(address, count):
    async with towpath.Bus() as bus:
        bus.connect(address)
        out = bus.publisher("bench", bytes)
        await out.send_async(PAYLOAD)
        await out.flush_async()
        start = time.perf_counter()
        for _ in range(count):
            await out.send_async(PAYLOAD)
        await out.finish_async()
        elapsed = time.perf_counter() - start
        assert out.stats().total.handled == count + 1
    return count / elapsed


async def towpath_receive_async(address, count):
    async with towpath.Bus() as bus:
        bus.listen(address)
        size = 0
        async for delivery in bus.subscribe("bench", group="workers"):
            size += len(delivery.value)
    assert size == (count + 1) * len(PAYLOAD)


def median_microseconds(count, call):
    times = []
    for _ in range(count):
        start = time.perf_counter()
        reply = call(PAYLOAD)
        times.append(time.perf_counter() - start)
        assert reply == PAYLOAD
    return statistics.median(times[count // 10 :]) * 1e6


def towpath_call(address, count):
    with towpath.Bus() as bus:
        bus.connect(address)
        median = median_microseconds(count, bus.client("echo", bytes, bytes).call)
        bus.publisher("done", None).finish()
    return median


def towpath_serve(address, _count):
    with towpath.Bus() as bus:
        bus.listen(address)
        bus.serve("echo", bytes, bytes, lambda request: request)
        list(bus.subscribe("done"))


def sender_sockets(context, address):
    out, confirmed = context.socket(zmq.PUSH), context.socket(zmq.PULL)
    out.connect(address)
    confirmed.connect(f"{address}-back")
    return out, confirmed


def receiver_sockets(context, address):
    source, confirm = context.socket(zmq.PULL), context.socket(zmq.PUSH)
    source.bind(address)
    confirm.bind(f"{address}-back")
    return source, confirm


def pyzmq_send(address, count, send=zmq.Socket.send, value=PAYLOAD):
    with zmq.Context() as context:
        out, confirmed = sender_sockets(context, address)
        with out, confirmed:
            send(out, value)
            confirmed.recv()
            start = time.perf_counter()
            for _ in range(count):
                send(out, value)
            confirmed.recv()
            return count / (time.perf_counter() - start)


def pyzmq_receive(address, count):
    with zmq.Context() as context:
        source, confirm = receiver_sockets(context, address)
        with source, confirm:
            confirm.send(source.recv())
            size = 0
            for _ in range(count):
                size += len(source.recv())
            confirm.send(b"")
    assert size == count * len(PAYLOAD)


def pyzmq_send_flights(address, count):
    return pyzmq_send(address, count, lambda out, flight: out.send_json(vars(flight)), FLIGHT)


def pyzmq_receive_flights(address, count):
    with zmq.Context() as context:
        source, confirm = receiver_sockets(context, address)
        with source, confirm:
            confirm.send(source.recv())
            distance = 0
            for _ in range(count):
                distance += Flight(**source.recv_json()).distance
            confirm.send(b"")
    assert distance == count * FLIGHT.distance


async def pyzmq_send_async(address, count):
    with zmq.asyncio.Context() as context:
        out, confirmed = sender_sockets(context, address)
        with out, confirmed:
            await out.send(PAYLOAD)
            await confirmed.recv()
            start = time.perf_counter()
            for _ in range(count):
                await out.send(PAYLOAD)
            await confirmed.recv()
            return count / (time.perf_counter() - start)


async def pyzmq_receive_async(address, count):
    with zmq.asyncio.Context() as context:
        source, confirm = receiver_sockets(context, address)
        with source, confirm:
            await confirm.send(await source.recv())
            size = 0
            for _ in range(count):
                size += len(await source.recv())
            await confirm.send(b"")
    assert size == count * len(PAYLOAD)


def pyzmq_call(address, count):
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.connect(address)

        def call(request):
            socket.send(request)
            return socket.recv()

        return median_microseconds(count, call)


def pyzmq_serve(address, count):
    with zmq.Context() as context, context.socket(zmq.REP) as socket:
        socket.bind(address)
        for _ in range(count):
            socket.send(socket.recv())


# For Towpath and then pyzmq: the side that measures, the other side, and how many messages.
CASES = {
    "64 B, blocking (messages/s)": (
        (towpath_send, towpath_receive, 2_000_000),
        (pyzmq_send, pyzmq_receive, 300_000),
    ),
    "64 B, asyncio (messages/s)": (
        (towpath_send_async, towpath_receive_async, 1_000_000),
        (pyzmq_send_async, pyzmq_receive_async, 40_000),
    ),
    "dataclass, against JSON (messages/s)": (
        (towpath_send_flights, towpath_receive_flights, 200_000),
        (pyzmq_send_flights, pyzmq_receive_flights, 50_000),
    ),
    "lone call, median (us)": (
        (towpath_call, towpath_serve, 5_000),
        (pyzmq_call, pyzmq_serve, 5_000),
    ),
}


def run(side, address, count):
    outcome = side(address, count)
    return asyncio.run(outcome) if asyncio.iscoroutine(outcome) else outcome


def trial(near, far, count):
    with tempfile.TemporaryDirectory() as folder:
        address = f"ipc://{folder}/bench"
        other = multiprocessing.get_context("spawn").Process(
            target=run, args=(far, address, count), daemon=True
        )
        other.start()
        figure = run(near, address, count)
        other.join()
        if other.exitcode != 0:
            sys.exit(f"{far.__name__} failed")
    return figure


def main(wanted=""):
    print(f"Python {sys.version.split()[0]}, pyzmq {zmq.__version__}, libzmq {zmq.zmq_version()}")
    print(f"{'':38}{'Towpath':>12}{'pyzmq':>12}{'ratio':>8}  range")
    for name, contenders in CASES.items():
        if wanted not in name:
            continue
        trials = [[trial(*contender) for contender in contenders] for _ in range(TRIALS)]
        ours, theirs = map(statistics.median, zip(*trials, strict=True))
        ratios = [one / other for one, other in trials]
        spread = f"{statistics.median(ratios):8.2f}  {min(ratios):.2f} to {max(ratios):.2f}"
        print(f"{name:38}{ours:12,.0f}{theirs:12,.0f}{spread}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:2])
