"""Exit, signals and forks. Each script has a `bus` that is linked to the test's."""

import copy
import os
import pickle
import signal

import pytest

import towpath


@pytest.fixture(autouse=True)
def listening(bus, address):
    bus.listen(address)


def ends_cleanly(process):
    output, errors = process.communicate(timeout=100)
    assert (process.returncode, errors) == (0, "")
    return output


def test_exit_without_close_delivers_what_was_sent(bus, script):
    jobs = bus.subscribe("jobs")
    process = script("""
        out = bus.publisher("jobs", int)
        for number in range(1000):
            out.send(number)
    """)
    for number in range(1000):
        with jobs.receive() as job:
            assert job.value == number
    ends_cleanly(process)


@pytest.mark.parametrize(
    "code",
    [
        "job = jobs.receive()",
        "loop = iter(jobs); next(loop)",
        "batches = jobs.batches(1); next(batches).values()",
        "jobs.drain(lambda job: sys.exit(), concurrency=2)",
        "asyncio.new_event_loop().run_until_complete(jobs.receive_async())",
    ],
)
def test_exit_settles_nothing_in_hand(bus, script, code):
    out = bus.publisher("jobs", str)
    out.send("a")
    process = script(
        "import logging, warnings; logging.disable(); warnings.simplefilter('ignore')\n"
        f"jobs = bus.subscribe('jobs', group='g')\n{code}"
    )
    ends_cleanly(process)
    assert bus.subscribe("jobs", group="g").receive().value == "a"
    assert out.stats().total.handled == 0


def test_exit_leaves_busy_daemon_threads_and_handlers_alone(script):
    process = script("""
        import logging
        logging.disable()
        bus = towpath.Bus(linger=0)
        started = threading.Barrier(3)

        def spin(_):
            started.wait()
            while True:
                pass

        def wait_again_and_again():
            jobs = bus.subscribe("nothing")
            started.wait()
            while True:
                try:
                    jobs.receive(0.0001)
                except towpath.Error:
                    pass

        bus.serve("spin", None, None, spin)
        call = bus.client("spin", None, None).start(None)
        threading.Thread(target=wait_again_and_again, daemon=True).start()
        started.wait()
    """)
    ends_cleanly(process)


def test_ctrl_c_ends_every_wait(script):
    process = script("""
        full = bus.publisher("full", int, budget_bytes=1)
        sent = full.send_tracked(0)
        quiet = bus.subscribe("quiet")
        numbers = towpath.Streamed[int]
        waits = [
            quiet.receive,
            lambda: list(quiet),
            lambda: quiet.receive_batch(2),
            lambda: quiet.drain(print, concurrency=2),
            lambda: asyncio.run(quiet.receive_async()),
            lambda: full.send(1),
            lambda: full.send_tracked(1),
            sent.result,
            full.flush,
            full.wait_for_subscribers,
            lambda: bus.wait_for_peers(2),
            lambda: bus.client("absent", int, int).call(1),
            lambda: bus.client("absent", numbers, int).open().send(1),
            lambda: bus.client("absent", int, numbers).stream(1).receive(),
            full.finish,
            bus.close,
        ]
        for wait in waits:
            try:
                print("waiting", flush=True)
                wait()
            except KeyboardInterrupt:
                pass
            else:
                sys.exit(f"{wait} returned")
    """)
    count = 0
    while process.stdout.readline():
        wait_until_asleep(process.pid)
        process.send_signal(signal.SIGINT)
        count += 1
    assert (process.wait(), count) == (0, 16), process.stderr.read()


def wait_until_asleep(pid):
    """Until the main thread has gone to sleep since the call. The kernel has no event for that."""
    while True:
        with open(f"/proc/{pid}/stat", encoding="utf-8") as stat:
            if stat.read().rpartition(") ")[2][0] in "SZ":
                return
        os.sched_yield()


def test_ctrl_c_in_a_handler_settles_nothing(bus, script):
    out = bus.publisher("jobs", str)
    out.send("a")
    process = script("""
        with bus:
            for job in bus.subscribe("jobs", group="g"):
                signal.raise_signal(signal.SIGINT)
    """)
    assert process.wait() == -signal.SIGINT
    assert bus.subscribe("jobs", group="g").receive().value == "a"


def test_a_forked_child_neither_uses_nor_disturbs_the_bus(bus, script):
    out = bus.publisher("jobs", str)
    first = out.send_tracked("a")
    process = script("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        bus.serve("shout", str, str, str.upper)
        shout = bus.client("shout", str, str)
        shout.call("a")
        out = bus.publisher("other", str)
        for job in bus.subscribe("jobs", group="g"):
            if os.fork() == 0:
                job.settle()
                for use in (lambda: out.send("x"), lambda: shout.call("x"), bus.stats):
                    try:
                        use()
                        sys.exit("it was usable")
                    except towpath.Closed:
                        pass
                with towpath.Bus() as own:
                    own.connect(address)
                    assert own.client("upper", str, str).call("b") == "B"
                sys.exit()
            assert os.wait()[1] == 0
            job.reject(shout.call("by the parent"))
            break
    """)
    bus.serve("upper", str, str, str.upper)
    ends_cleanly(process)
    with pytest.raises(towpath.Rejected, match="BY THE PARENT"):
        first.result()


def test_a_multiprocessing_worker_delivers_what_it_sent(bus, script):
    jobs = bus.subscribe("jobs")
    process = script("""
        import multiprocessing, warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        def work():
            global kept
            own = towpath.Bus(linger=120)
            own.connect(address)
            kept = own.publisher("jobs", str)
            kept.send("a")

        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
        sys.exit(worker.exitcode)
    """)
    with jobs.receive(100) as job:
        assert job.value == "a"
    ends_cleanly(process)


def test_keys_can_be_given_to_another_process_and_a_bus_cannot(bus):
    keys = towpath.KeyPair.generate()
    pair, public = pickle.loads(pickle.dumps((keys, keys.public_key)))
    assert (pair.secret_text, public) == (keys.secret_text, keys.public_key)
    for duplicate in (pickle.dumps, copy.copy):
        with pytest.raises(TypeError, match="make a bus there"):
            duplicate(bus)
    assert bus.stats().publishers == []


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_drain_may_hand_its_work_to_a_pool_of_processes(bus, script, method):
    out = bus.publisher("jobs", str)
    good, bad = out.send_tracked("1"), out.send_tracked("one")
    process = script(f"""
        import concurrent.futures, logging, multiprocessing, warnings
        logging.disable()
        warnings.simplefilter("ignore", DeprecationWarning)
        context = multiprocessing.get_context({method!r})
        with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
            jobs = bus.subscribe("jobs", group="g", attempts=1)
            jobs.drain(lambda job: pool.submit(int, job.value))
    """)
    good.result(100)
    with pytest.raises(towpath.Failed, match="ValueError"):
        bad.result(100)
    with pytest.raises(towpath.Undelivered):
        out.finish()
    ends_cleanly(process)
