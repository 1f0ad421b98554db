import json
import os
import signal
import sys
from pathlib import Path

WORKER = Path(__file__).parents[2] / "examples/flights/worker.py"


def test_flights_survive_their_workers_being_killed(bus, address, start, programs):
    rows = [{"origin": f"A{n % 20}", "delay": n % 50 - 10, "distance": n} for n in range(3000)]
    producer = start(programs / "flights_producer", address)
    bus.connect(address)

    def feed(some):
        producer.stdin.writelines(json.dumps(row) + "\n" for row in some)
        producer.stdin.flush()

    def wait_until(holds):
        while not any(holds(out) for peer in bus.peer_stats() for out in peer.publishers):
            pass

    workers = [start(sys.executable, WORKER, address) for _ in range(3)]
    wait_until(lambda out: out.destinations and out.destinations[0].members == 3)
    workers[0].send_signal(signal.SIGSTOP)  # so that it dies with work in hand
    os.waitpid(workers[0].pid, os.WUNTRACED)
    feed(rows[:2000])
    wait_until(lambda out: out.total.handled >= 500)
    workers[0].kill()
    workers[1].terminate()
    assert workers[1].wait() == 0
    feed(rows[2000:])

    output, _ = producer.communicate(timeout=200)
    assert (producer.returncode, workers[2].wait()) == (0, 0)
    assert output.splitlines()[:6] == [
        "flights 3000",
        f"late {sum(row['delay'] >= 15 for row in rows)}",
        f"delay {sum(row['delay'] for row in rows)}",
        f"distance {sum(row['distance'] for row in rows)}",
        "origins 20",
        "from A0 150",
    ]
