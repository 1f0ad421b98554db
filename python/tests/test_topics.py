import gc
import logging
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import towpath


def publish(bus, values, topic="jobs", **options):
    """Sends `values` and, without waiting, ends the stream."""
    out = bus.publisher(topic, type(values[0]), **options)
    for value in values:
        out.send(value)
    with pytest.raises(towpath.TimedOut):
        out.finish(0)
    return out


def test_a_loop_gets_everything_in_order_and_settles_it(bus):
    jobs = bus.subscribe("jobs", int, group="g")
    out = publish(bus, range(20_000))
    assert [job.value for job in jobs] == list(range(20_000))
    out.finish()
    assert out.stats().total == towpath.Ledger(20_000, 20_000, 0, 0, 0)
    assert jobs.stats().handled == 20_000
    assert bus.stats().publishers[0].topic == "jobs"


def test_a_delivery_tells_what_travelled_beside_its_value(bus):
    jobs = bus.subscribe("jobs.*")
    before = time.time()
    bus.publisher("jobs.a", str).send(
        "x", key="k", headers={"a": "1"}, id=towpath.MessageId(2**64 - 1, 7), traceparent="00-t"
    )
    with jobs.receive() as job:
        assert (job.topic, job.key, job.headers) == ("jobs.a", "k", {"a": "1"})
        assert (job.id, job.traceparent, job.type) == ((2**64 - 1, 7), "00-t", "string")
        assert (job.attempt, job.redelivered, job.peer) == (1, False, bus.stats().name)
        assert before - 1 < job.sent_at < time.time() + 1
    assert job.value == "x"


@pytest.mark.parametrize("way", ["break", "raise"])
def test_leaving_a_loop_early_settles_nothing_more_and_keeps_the_order(bus, way):
    jobs = bus.subscribe("jobs", group="g", retry_delay=0)
    out = publish(bus, range(1000))
    try:
        for job in jobs:
            if job.value == 500:
                if way == "break":
                    break
                raise KeyError
    except KeyError:
        pass
    with pytest.raises(towpath.Closed, match="gone back"):
        job.settle()
    rest = [(job.value, job.attempt) for job in jobs]
    assert rest == [(500, 2)] + [(value, 1) for value in range(501, 1000)]
    out.finish()


def test_garbage_collection_does_not_settle(bus):
    jobs = bus.subscribe("jobs", retry_delay=0)
    publish(bus, ["a"])
    assert jobs.receive().value == "a"
    gc.collect()
    assert jobs.receive().attempt == 2
    assert jobs.stats().handled == 0


def test_settling_in_a_loop_reaches_the_publisher_at_once(bus):
    out = bus.publisher("jobs", int)
    out.send(1)
    for job in bus.subscribe("jobs"):
        job.settle()
        job.retry()  # the first outcome counts
        out.flush()
        break
    assert out.stats().total.handled == 1


def test_retry_holds_up_a_loop_and_reject_is_reported(bus):
    lost = []
    jobs = bus.subscribe("jobs", group="g")
    out = publish(bus, ["a", "b", "c"], on_undelivered=lost.append)
    seen = []
    for job in jobs:
        seen.append(job.value)
        if job.value == "a" and job.attempt == 1:
            job.retry(pause=0)
        elif job.value == "b":
            job.reject("no such customer")
    assert seen == ["a", "a", "b", "c"]
    with pytest.raises(towpath.Undelivered) as raised:
        out.finish()
    assert raised.value.details["count"] == "1"
    [report] = lost
    assert (report.value, report.destination, report.may_have_been_handled) == ("b", "g", False)
    assert isinstance(report.reason, towpath.Rejected)
    assert "no such customer" in str(report.reason)


def test_an_exception_in_with_is_a_failed_attempt_with_its_text(bus):
    jobs = bus.subscribe("jobs", attempts=1)
    sent = bus.publisher("jobs", str).send_tracked("a")
    with pytest.raises(KeyError), jobs.receive():
        raise KeyError("gone")
    with pytest.raises(towpath.Failed, match="KeyError: 'gone'"):
        sent.result()


def test_waits_that_run_out_say_what_they_waited_for(bus):
    out = bus.publisher("jobs", bytes, budget_bytes=1, required_groups=["late"])
    sent = out.send_tracked(b"a")
    for wait in (
        lambda: out.send(b"b", timeout=0),
        lambda: out.send(b"b", timeout=0.07),
        lambda: out.send_tracked(b"b", timeout=0.01),
        lambda: out.flush(0.01),
    ):
        with pytest.raises(TimeoutError, match="late"):
            wait()
    with pytest.raises(towpath.TimedOut):
        sent.result(0.01)
    with pytest.raises(towpath.TimedOut):
        bus.subscribe("other").receive(0.01)
    assert out.stats().sent == 1
    out.forget_group("late")


def test_a_full_budget_makes_send_wait_without_the_gil(bus):
    jobs = bus.subscribe("jobs")
    out = bus.publisher("jobs", int, budget_bytes=1)
    with ThreadPoolExecutor() as pool:
        taken = pool.submit(lambda: [job.value for job in jobs])
        for number in range(300):
            out.send(number)
        out.finish()
        assert taken.result() == list(range(300))


def test_a_tracked_send_that_fails_at_once_is_sent_once_and_fails_its_future(bus):
    out = bus.publisher("jobs", str)
    for _ in range(20):
        sent = out.send_tracked("a", expire_after=0)
        with pytest.raises(towpath.TimedOut):
            sent.result()
    assert out.stats().sent == 20


def test_a_dropped_publisher_still_delivers(bus):
    bus.publisher("jobs", str).send("a")
    gc.collect()
    assert bus.subscribe("jobs").receive().value == "a"


def test_a_kept_delivery_does_not_keep_its_subscription(bus):
    out = publish(bus, ["a", "b"])
    for job in bus.subscribe("jobs", group="g"):
        job.settle()
        break
    assert [job.value for job in bus.subscribe("jobs", group="g")] == ["b"]
    out.finish()


def test_a_tap_holds_up_nobody_and_expiry_drops(bus):
    tap = bus.tap("jobs")
    out = bus.publisher("jobs", str, min_destinations=0)
    out.send("a")
    out.flush()
    assert tap.receive().value == "a"
    with pytest.raises(towpath.TimedOut):
        bus.publisher("nobody", str).send_tracked("a", expire_after=0.001).result()


def test_batches_are_settled_by_going_on_and_unread_ones_come_again(bus):
    jobs = bus.subscribe("jobs", group="g", prefetch=100)
    out = publish(bus, range(10))
    seen = []
    for batch in jobs.batches(4):
        assert len(batch) <= 4
        seen += [job.value for job in batch[:3]]
    assert seen == list(range(10))
    out.finish()


def test_receive_batch_gives_what_there_is_when_time_runs_out(bus):
    jobs = bus.subscribe("jobs")
    out = bus.publisher("jobs", int)
    with pytest.raises(towpath.TimedOut):
        jobs.receive_batch(5, 0.01)
    out.send(1)
    out.stats()  # sends what is staged
    batch = jobs.receive_batch(5)
    assert batch.values() == [1]
    batch.settle()
    out.finish()
    with pytest.raises(towpath.Closed):
        jobs.receive_batch(5)


def test_a_drain_runs_handlers_side_by_side(bus):
    together = threading.Barrier(4)
    jobs = bus.subscribe("jobs", group="g")
    out = publish(bus, range(4))
    jobs.drain(lambda job: together.wait(120), concurrency=4)
    out.finish()
    assert jobs.stats().retries == 0


def test_a_drain_keeps_each_key_in_order_through_failures(bus, caplog):
    jobs = bus.subscribe("jobs", group="g", retry_delay=0)
    out = bus.publisher("jobs", int)
    for number in range(2000):
        out.send(number, key=str(number % 7))
    seen = {}

    def handle(job):
        if job.value % 100 == 0 and job.attempt == 1:
            raise ConnectionError("away")
        seen.setdefault(job.key, []).append(job.value)

    with ThreadPoolExecutor() as pool:
        finished = pool.submit(out.finish)
        jobs.drain(handle, concurrency=3)
        finished.result()
    assert seen == {str(key): list(range(key, 2000, 7)) for key in range(7)}
    assert jobs.stats().retries == 20
    [record] = caplog.records
    assert record.exc_info[0] is ConnectionError


def test_a_batch_drain_finds_the_bad_row(bus):
    jobs = bus.subscribe("jobs", attempts=2, retry_delay=0)
    out = publish(bus, range(64))
    good = []

    def handle(batch):
        if 13 in batch.values():
            raise towpath.Failed("unlucky")
        good.extend(batch.values())

    jobs.drain_batches(16, handle, concurrency=2)
    assert sorted(good) == [number for number in range(64) if number != 13]
    with pytest.raises(towpath.Undelivered, match="unlucky"):
        out.finish()


def test_a_handler_that_returns_a_future_settles_with_it(bus):
    jobs = bus.subscribe("jobs")
    results = bus.subscribe("results")
    forward = bus.publisher("results", str)
    out = publish(bus, ["a"])
    with ThreadPoolExecutor() as pool:
        drained = pool.submit(jobs.drain, lambda job: forward.send_tracked(job.value, id=job.id))
        with results.receive():
            assert out.stats().total.handled == 0
        drained.result()
    out.finish()


def test_a_handler_that_has_not_run_settles_nothing(bus):
    async def coroutine(job):
        pass

    def generator(job):
        yield

    jobs = bus.subscribe("jobs", retry_delay=0)
    publish(bus, ["a"])
    for handler in (coroutine, generator):
        with pytest.raises(towpath.InvalidArgument):
            jobs.drain(handler)
    with pytest.raises(SystemExit):
        jobs.drain(lambda job: exit(), concurrency=2)
    assert jobs.stats().handled == 0


def test_leave_ends_a_loop_after_the_message_in_hand(bus):
    out = publish(bus, range(100))
    jobs = bus.subscribe("jobs", group="g")
    for job in jobs:
        if job.value == 49:
            left = jobs.leave()
    left.result()
    rest = [(job.value, job.redelivered) for job in bus.subscribe("jobs", group="g")]
    assert rest == [(value, False) for value in range(50, 100)]
    out.finish()


def test_two_loops_of_one_member_both_get_work(bus):
    together = threading.Barrier(3)
    jobs = bus.subscribe("jobs", group="g")
    out = publish(bus, range(3))
    with ThreadPoolExecutor(3) as pool:
        loops = [pool.submit(lambda: [together.wait(120) for _ in jobs]) for _ in range(3)]
        assert [len(loop.result()) for loop in loops] == [1, 1, 1]
    out.finish()


def test_closing_from_a_loop_does_not_wait_for_itself(bus):
    with towpath.Bus(roll_call=False) as other:
        other.connect(bus.listen("inproc://closing"))
        out = publish(bus, ["a"])
        for _ in other.subscribe("jobs", group="g"):
            other.close()
    assert [job.value for job in bus.subscribe("jobs", group="g")] == ["a"]
    out.finish()


def test_leaving_with_raises_for_what_is_left_and_logs_it(caplog):
    with pytest.raises(towpath.Undelivered), towpath.Bus(linger=0) as bus:
        bus.publisher("jobs", str).send("a")
    [record] = [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert (record.name, record.event.kind, record.event.topic) == (
        "towpath",
        "undelivered",
        "jobs",
    )
    with pytest.raises(KeyError), towpath.Bus(linger=0) as bus:
        bus.publisher("jobs", str).send("a")
        raise KeyError


def test_handles_keep_their_bus_and_then_let_it_go(bus):
    def subscribe():
        other = towpath.Bus(linger=120)
        other.connect(bus.listen("inproc://kept"))
        return other.subscribe("jobs"), weakref.ref(other)

    jobs, other = subscribe()
    sent = bus.publisher("jobs", str).send_tracked("a")
    job = jobs.receive()
    del jobs
    assert other() is not None
    job.settle()
    sent.result()
    assert other() is None


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda bus: bus.publisher("a b", str), "topic"),
        (lambda bus: bus.publisher("a", str, budget_bytes=-1), "budget_bytes"),
        (lambda bus: bus.publisher("a", str, required_groups="g"), "required_groups"),
        (lambda bus: bus.publisher("a", str, compression="gzip"), "compression"),
        (lambda bus: bus.publisher("a", str).send("x", key=1), "key"),
        (lambda bus: bus.publisher("a", str).send("x", headers={"n": 1}), "header n"),
        (lambda bus: bus.publisher("a", str).send("x", timeout="1"), "timeout"),
        (lambda bus: bus.subscribe("a", attempts=0), "attempts"),
        (lambda bus: bus.subscribe("a", retry_delay=float("nan")), "retry_delay"),
        (lambda bus: bus.subscribe("a").drain(print, concurrency=0), "concurrency"),
        (lambda bus: bus.listen("nonsense"), "nonsense"),
    ],
)
def test_a_mistake_is_named(bus, mistake, named):
    with pytest.raises(towpath.InvalidArgument, match=named):
        mistake(bus)
