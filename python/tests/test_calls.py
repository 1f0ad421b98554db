import gc
import queue
import threading

import pytest

import towpath
from towpath import Streamed


def test_many_calls_are_in_flight_from_one_thread(bus):
    with bus.serve("double", int, int, lambda number: 2 * number) as server:
        client = bus.client("double", int, int)
        client.wait_for_server()
        calls = [client.start(number) for number in range(2000)]
        assert [call.result() for call in calls] == list(range(0, 4000, 2))
    assert server.stats().answered == 2000


def test_a_server_stays_when_nobody_keeps_it(bus):
    bus.serve("shout", str, str, str.upper)
    gc.collect()
    assert bus.client("shout", str, str).call("a") == "A"


def test_a_handlers_error_reaches_the_caller(bus, caplog):
    def find(name):
        if name == "missing":
            raise towpath.NotFound("no such row", {"table": "users"})
        return 1 // 0 if name == "bug" else "not an int"

    bus.serve("find", str, int, find)
    client = bus.client("find", str, int)
    with pytest.raises(towpath.NotFound, match="no such row") as raised:
        client.call("missing")
    assert raised.value.details == {"table": "users"}
    with pytest.raises(towpath.Failed, match="ZeroDivisionError"):
        client.call("bug")
    with pytest.raises(towpath.InvalidArgument, match="expected int64"):
        client.call("other")
    with pytest.raises(towpath.TypeMismatch):
        bus.client("find", int, int).call(1)
    with pytest.raises(towpath.InvalidArgument, match="call"):
        client.stream("x")


def test_a_handler_sees_its_call_and_answers_with_headers(bus):
    def answer(_):
        call = towpath.current_call()
        call.set_reply_headers({"seen": call.headers["a"]})
        return (call.peer, call.traceparent, 0 < call.remaining <= 100, call.stop_requested)

    reply = tuple[str, str, bool, bool]
    bus.serve("who", None, reply, answer)
    client = bus.client("who", None, reply)
    call = client.start_with_info(None, headers={"a": "1"}, traceparent="t", timeout=100)
    response = call.result()
    assert response.value == (bus.stats().name, "t", True, False)
    assert (response.headers, response.server) == ({"seen": "1"}, bus.stats().name)
    with pytest.raises(towpath.NotFound):
        towpath.current_call()


def test_handlers_run_side_by_side_and_keep_their_threads_state(bus):
    together = threading.Barrier(3)
    local = threading.local()

    def count(_):
        together.wait(120)
        local.count = getattr(local, "count", 0) + 1
        return local.count

    bus.serve("count", None, int, count, concurrency=3)
    client = bus.client("count", None, int)
    for expected in (1, 2):
        calls = [client.start(None) for _ in range(3)]
        assert [call.result() for call in calls] == [expected] * 3


def test_a_call_without_a_server_runs_out_of_time(bus):
    with pytest.raises(towpath.TimedOut, match="absent"):
        bus.client("absent", str, str).call("a", timeout=0.07)


def test_a_handler_may_close_its_own_server(bus):
    server = bus.serve("stop", None, None, lambda _: server.close())
    assert bus.client("stop", None, None).call(None) is None


def test_replies_stream_until_the_handler_fails(bus):
    def count(end):
        yield from range(end)
        if end == 3:
            raise towpath.Refused("enough")

    bus.serve("count", int, Streamed[int], count)
    client = bus.client("count", int, Streamed[int], stream_window_bytes=256)
    assert list(client.stream(500)) == list(range(500))
    replies = client.stream(3)
    assert [replies.receive() for _ in range(3)] == [0, 1, 2]
    with pytest.raises(towpath.Refused, match="enough"):
        replies.receive()
    with pytest.raises(towpath.Closed):
        client.stream(0).receive()


@pytest.mark.parametrize("way", ["drop", "cancel"])
def test_giving_up_a_stream_stops_its_handler(bus, way):
    stopped = threading.Event()

    def endless(_):
        try:
            while True:
                yield 1
        finally:
            stopped.set()

    bus.serve("ones", None, Streamed[int], endless)
    replies = bus.client("ones", None, Streamed[int]).stream(None)
    assert replies.receive() == 1
    if way == "drop":
        del replies
    else:
        replies.cancel()
    assert stopped.wait(120)


def test_half_a_stream_of_requests_is_not_taken_for_the_whole(bus):
    outcomes = queue.SimpleQueue()

    def total(numbers):
        try:
            return sum(numbers)
        except towpath.Error as error:
            outcomes.put(error)
            raise

    bus.serve("sum", Streamed[int], int, total, stream_window_bytes=256)
    client = bus.client("sum", Streamed[int], int)
    with client.open() as call:
        for number in range(500):
            call.send(number)
    assert call.reply.result() == sum(range(500))

    with pytest.raises(KeyError), client.open() as call:
        for number in range(50):  # more than a window, so the handler has started
            call.send(number)
        raise KeyError
    assert isinstance(outcomes.get(timeout=120), towpath.Cancelled)
    with pytest.raises(towpath.Cancelled):
        call.reply.result()
