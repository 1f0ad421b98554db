import asyncio
import datetime
import signal
import time

import pytest

import towpath


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def take(subscription, count):
    values = []
    for _ in range(count):
        with subscription.receive(100) as delivery:
            values.append(delivery.value)
    return values


def test_a_send_that_returned_survives_its_process(bus, script, store):
    process = script(f"""
        out = bus.publisher("jobs", int, store={str(store)!r})
        for number in range(1000):
            out.send(number)
        os.kill(os.getpid(), signal.SIGKILL)
    """)
    assert process.wait() == -signal.SIGKILL
    out = bus.publisher("jobs", int, store=store)
    assert out.stored() == 1000
    out.send(1000)
    assert take(bus.subscribe("jobs", group="g"), 1001) == list(range(1001))


def test_stored_sends_and_sync_wait_for_the_disk_and_for_no_consumer(bus, store):
    out = bus.publisher("jobs", str, store=store, store_bytes=2**21)
    out.send_stored("a", key="k").result()
    assert out.stats().store.synced == 1
    out.send("b")
    out.sync()
    stats = out.stats().store
    assert (stats.stored, stats.synced, stats.limit_bytes, stats.error) == (2, 2, 2**21, "")


def test_a_store_takes_small_and_large_messages_from_asyncio(bus, store):
    values = [bytes([index]) * size for index, size in enumerate([1, 2**21, 2**15] * 3)]
    out = bus.publisher("jobs", bytes, store=store, store_bytes=2**25)

    async def send():
        for value in values[:3]:
            await (await out.send_stored_async(value))
        assert out.stats().store.synced == 3
        for value in values[3:6]:
            await out.send_async(value)
        await out.sync_async()
        assert out.stats().store.synced == 6
        return [await out.send_tracked_async(value) for value in values[6:]]

    tracked = asyncio.run(send())
    assert take(bus.subscribe("jobs", group="g"), 9) == values
    for each in tracked:
        each.result()


@pytest.mark.parametrize("way", ["close", "drop"])
def test_a_store_has_one_publisher_at_a_time_and_keeps_what_is_left(bus, store, way):
    out = bus.publisher("jobs", str, store=store)
    out.send("a")
    with pytest.raises(towpath.Error, match="in use"):
        bus.publisher("jobs", str, store=store)
    if way == "close":
        out.close()
    else:
        del out
    again = bus.publisher("jobs", str, store=store)
    assert take(bus.subscribe("jobs", group="g"), 1) == ["a"]
    again.flush()


def test_exit_does_not_wait_for_the_consumers_of_a_store(bus, address, script, store):
    bus.listen(address)
    process = script(f"""
        out = bus.publisher("jobs", str, store={str(store)!r})
        out.send("a")
        if os.fork() == 0:
            sys.exit()
        assert os.wait()[1] == 0
        out.send("b")
    """)
    assert process.wait(100) == 0
    out = bus.publisher("jobs", str, store=store)
    assert take(bus.subscribe("jobs", group="g"), out.stored()) == ["a", "b"]


def test_a_subscription_starts_where_it_is_told_to(bus, store):
    out = bus.publisher("jobs", str, store=store)
    out.send_stored("old").result()
    assert take(bus.subscribe("jobs", group="first"), 1) == ["old"]
    hour = datetime.timedelta(hours=1)
    firsts = {
        "earliest": "old",
        "now": "new",
        time.time() - 3600: "old",
        time.time() + 3600: "new",
        datetime.datetime.now() - hour: "old",
        datetime.datetime.now(datetime.UTC) + hour: "new",
    }
    subscriptions = [bus.subscribe("jobs", start=start) for start in firsts]
    out.wait_for_subscribers(len(firsts))
    out.send("new")
    assert [take(each, 1)[0] for each in subscriptions] == list(firsts.values())


def test_keep_last_gives_a_late_subscription_the_newest_of_each_key(bus):
    out = bus.publisher("prices", int, keep_last=True, min_destinations=0)
    for price, key in enumerate("abab"):
        out.send(price, key=key)
    out.flush()
    assert sorted(take(bus.subscribe("prices"), 2)) == [2, 3]


def test_dead_letters_are_offered_again_or_purged(bus, store):
    out = bus.publisher("jobs", str, store=store)
    jobs = bus.subscribe("jobs", group="g")

    def reject():
        jobs.receive(100).reject("not today")
        with pytest.raises(towpath.Undelivered):
            out.flush()
        stats = out.stats()
        assert (stats.store.dead_letters, stats.destinations[0].dead_letters) == (1, 1)

    out.send("a")
    reject()
    assert out.redrive("g") == 1
    assert take(jobs, 1) == ["a"]
    out.send("b")
    reject()
    assert (out.purge(), out.redrive()) == (1, 0)


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda bus, store: bus.publisher("a", str, store=""), "store is empty"),
        (lambda bus, store: bus.publisher("a", str, store=True), "store is not a path"),
        (lambda bus, store: bus.publisher("a", str, store=store, store_bytes=1), "store_bytes"),
        (lambda bus, store: bus.publisher("a", str, store=store).purge(""), "group is empty"),
        (lambda bus, store: bus.publisher("a", str).send_stored("x"), "needs a store"),
        (lambda bus, store: bus.publisher("a", str).sync(), "needs a store"),
        (lambda bus, store: bus.publisher("a", str).redrive(), "needs a store"),
        (lambda bus, store: bus.subscribe("a", start="latest"), "start"),
        (lambda bus, store: bus.subscribe("a", start=[]), "start"),
    ],
)
def test_a_mistake_is_named(bus, store, mistake, named):
    with pytest.raises(towpath.InvalidArgument, match=named):
        mistake(bus, store)


def test_a_store_is_not_opened_for_another_type(bus, store):
    bus.publisher("jobs", str, store=store).send("a")
    with pytest.raises(towpath.Error, match="string"):
        bus.publisher("jobs", int, store=store)
    assert bus.publisher("jobs", str, store=store).stored() == 1
