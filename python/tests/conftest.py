import contextlib
import os
import queue
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import towpath


class Events:
    """An `on_event` hook that a test can wait on."""

    def __init__(self):
        self._queue = queue.SimpleQueue()

    def __call__(self, event):
        self._queue.put(event)

    def next(self, kind):
        while (event := self._queue.get(timeout=120)).kind != kind:
            pass
        return event


@pytest.fixture
def events():
    return Events()


@pytest.fixture
def bus(events):
    made = towpath.Bus(on_event=events, roll_call=False, peer_timeout=120, linger=60)
    yield made
    with contextlib.suppress(towpath.Error):
        made.close(0)


@pytest.fixture
def address(tmp_path_factory):
    return f"ipc://{tmp_path_factory.mktemp('b')}/bus"


@pytest.fixture
def start():
    """Starts processes with pipes, and kills those that are left."""
    started = []

    def start(*command):
        pipe = subprocess.PIPE
        started.append(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def script(start, address):
    """Runs Python code in a process whose `bus` is connected to `address`."""

    def script(code):
        opening = (
            "import asyncio, os, signal, sys, threading, towpath\n"
            "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            f"address = {address!r}\n"
            "bus = towpath.Bus(peer_timeout=120, linger=120)\n"
            "bus.connect(address)\n"
        )
        return start(sys.executable, "-X", "dev", "-c", opening + textwrap.dedent(code))

    return script


@pytest.fixture
def programs():
    return Path(os.environ["TOWPATH_PROGRAMS"])
