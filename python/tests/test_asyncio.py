import asyncio
import functools
import gc

import pytest

import towpath


def on_a_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@on_a_loop
async def test_one_loop_sends_and_receives_through_a_small_budget(bus):
    out = bus.publisher("jobs", int, budget_bytes=2000)

    async def produce():
        for number in range(5000):
            await out.send_async(number)
        await out.finish_async()

    producing = asyncio.create_task(produce())
    assert [job.value async for job in bus.subscribe("jobs", group="g")] == list(range(5000))
    await producing


@on_a_loop
async def test_sends_that_wait_together_keep_their_order(bus):
    out = bus.publisher("jobs", int, budget_bytes=1)
    jobs = bus.subscribe("jobs")
    for send in (out.send_async, out.send_tracked_async):
        sends = asyncio.gather(*(send(number) for number in range(50)))
        for number in range(50):
            with await jobs.receive_async() as job:
                assert job.value == number
        await asyncio.gather(*filter(None, await sends))
    await out.flush_async()


@on_a_loop
async def test_other_tasks_run_beside_one_that_never_has_to_wait(bus):
    out = bus.publisher("jobs", int, min_destinations=0)
    other = asyncio.create_task(asyncio.sleep(0))
    while not other.done():
        await out.send_async(0)

    jobs = bus.subscribe("jobs")
    await out.wait_for_subscribers_async()
    out.send(0)
    other = asyncio.create_task(asyncio.sleep(0))
    async for _ in jobs:
        if other.done():
            break
        out.send(0)


@on_a_loop
async def test_a_cancelled_receive_takes_nothing(bus):
    jobs = bus.subscribe("jobs")
    out = bus.publisher("jobs", int)
    for number in range(200):
        waiting = asyncio.create_task(jobs.receive_async())
        await asyncio.sleep(0)
        out.send(number)
        await cancel(waiting)
        with await jobs.receive_async() as job:
            assert (job.value, job.attempt) == (number, 1)
    with pytest.raises(towpath.TimedOut):
        await jobs.receive_async(0.01)


@pytest.mark.parametrize("way", ["loop", "batches", "drain", "drain_batches", "swallowed"])
@on_a_loop
async def test_a_cancelled_handler_settles_nothing(bus, way):
    jobs = bus.subscribe("jobs", group="g", retry_delay=0)
    bus.publisher("jobs", str).send("a")
    started = asyncio.Event()

    async def handle(work):
        repr(work[0].value if isinstance(work, towpath.Batch) else work.value)
        started.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            if way != "swallowed":
                raise

    async def work():
        if way == "drain_batches":
            await jobs.drain_batches_async(5, handle)
        elif way in ("drain", "swallowed"):
            await jobs.drain_async(handle, concurrency=2)
        else:
            async for each in jobs if way == "loop" else jobs.batches_async(1):
                await handle(each)

    working = asyncio.create_task(work())
    await started.wait()
    await cancel(working)
    assert (await jobs.receive_async()).attempt == 2
    assert jobs.stats().handled == 0


@on_a_loop
async def test_a_drain_runs_tasks_side_by_side_and_tries_again(bus):
    together = asyncio.Barrier(20)
    out = bus.publisher("jobs", int)
    for number in range(20):
        out.send(number)
    finishing = asyncio.create_task(out.finish_async())

    async def handle(job):
        if job.attempt == 1:
            await together.wait()
            if job.value == 0:
                raise towpath.Failed("once")

    jobs = bus.subscribe("jobs", group="g", retry_delay=0)
    await jobs.drain_async(handle, concurrency=20)
    await finishing
    assert (jobs.stats().handled, jobs.stats().retries) == (20, 1)


@on_a_loop
async def test_a_waiting_task_is_not_collected(bus):
    jobs = bus.subscribe("jobs")
    taken = asyncio.Queue()

    async def work():
        taken.put_nowait((await jobs.receive_async()).value)

    asyncio.create_task(work())  # noqa: RUF006
    for _ in range(3):
        await asyncio.sleep(0)
    gc.collect()
    bus.publisher("jobs", str).send("a")
    assert await taken.get() == "a"


@on_a_loop
async def test_closing_lets_another_tasks_handler_finish(bus):
    other = towpath.Bus()
    other.connect(bus.listen("inproc://tasks"))
    await other.wait_for_peers_async()
    [peer] = await other.peer_stats_async()
    assert peer.name == bus.stats().name
    sent = await bus.publisher("jobs", str).send_tracked_async("a")
    started, may_end = asyncio.Event(), asyncio.Event()

    async def work():
        async for _ in other.subscribe("jobs"):
            started.set()
            await may_end.wait()

    working = asyncio.create_task(work())
    await started.wait()
    closing = asyncio.create_task(other.close_async())
    await asyncio.sleep(0)
    may_end.set()
    await asyncio.gather(working, closing, sent)


@on_a_loop
async def test_an_async_handler_serves_calls_side_by_side(bus):
    together = asyncio.Barrier(10)

    async def double(number):
        await together.wait()
        return 2 * number + int(towpath.current_call().headers["add"])

    async with bus.serve("double", int, int, double):
        client = bus.client("double", int, int)
        calls = (client.call_async(n, headers={"add": str(n)}) for n in range(10))
        assert await asyncio.gather(*calls) == list(range(0, 30, 3))


@on_a_loop
async def test_cancelling_a_call_cancels_its_handlers_task(bus):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def wait(_):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    async with bus.serve("wait", None, None, wait):
        calling = asyncio.create_task(bus.client("wait", None, None).call_async(None))
        await started.wait()
        await cancel(calling)
        await stopped.wait()


@on_a_loop
async def test_streams_run_both_ways_through_small_windows(bus):
    numbers = towpath.Streamed[int]

    async def square(requests):
        async for number in requests:
            yield number * number

    async with bus.serve("square", numbers, numbers, square, stream_window_bytes=256):
        call = bus.client("square", numbers, numbers, stream_window_bytes=256).open()

        async def feed():
            with call:
                for number in range(500):
                    await call.send_async(number)

        feeding = asyncio.create_task(feed())
        assert [reply async for reply in call.replies()] == [n * n for n in range(500)]
        await feeding


def test_a_bus_outlives_its_event_loops(bus):
    async def shout(text):
        return text.upper()

    async def talk():
        bus.serve("shout", str, str, shout)
        return await bus.client("shout", str, str).call_async("a")

    assert [asyncio.run(talk()) for _ in range(3)] == ["A"] * 3
    with pytest.raises(towpath.InvalidArgument, match="event loop"):
        bus.serve("shout", str, str, shout)
