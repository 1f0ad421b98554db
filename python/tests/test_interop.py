import datetime
import enum
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import towpath


class Fare(enum.Enum):
    day = 0
    night = 1


class Days(enum.Flag):
    monday = 1
    tuesday = 2
    friday = 16


@dataclass
class Stop:
    lat: float
    lon: towpath.Float32


@dataclass
class Everything:
    flag: bool
    small: towpath.Int8
    large: towpath.UInt64
    text: str
    blob: bytes
    fare: Fare
    days: Annotated[Days, towpath.UInt8]
    stops: list[Stop]
    samples: list[towpath.Float32]
    corner: Annotated[list[towpath.Int16], towpath.Length(3)]
    note: str | None
    counts: dict[str, int]
    pair: tuple[int, str]
    choice: int | Stop
    span: datetime.timedelta
    when: datetime.datetime


SAMPLE = Everything(
    flag=True,
    small=-128,
    large=2**64 - 1,
    text="naïve",
    blob=b"\0\xff",
    fare=Fare.night,
    days=Days.monday | Days.friday,
    stops=[Stop(51.5, -0.25)],
    samples=[0.5, 1.5],
    corner=[1, -2, 3],
    note=None,
    counts={"a": 1},
    pair=(7, "seven"),
    choice=Stop(1, 2),
    span=datetime.timedelta(seconds=1.5),
    when=datetime.datetime.fromtimestamp(1e9, datetime.UTC),
)


def test_dataclasses_and_structs_are_the_same_messages(bus, address, start, programs):
    bus.listen(address)
    typed, untyped = bus.subscribe("from.cpp", Everything), bus.subscribe("from.cpp")
    bus.serve("shout", str, str, str.upper)
    peer = start(programs / "python_test_peer", address)

    with typed.receive(60) as delivery:
        assert delivery.value == SAMPLE
        assert (delivery.key, delivery.headers) == ("k", {"name": "value"})
        assert delivery.id == towpath.MessageId(1, 2).derived(3)
    with untyped.receive() as delivery:
        assert delivery.value["fare"] == "night"
        assert delivery.value["choice"] == {"Stop": {"lat": 1, "lon": 2}}
    assert bus.client("echo", Stop, Stop).call(Stop(1, 2)) == Stop(1, 2)
    assert list(bus.client("count", int, towpath.Streamed[int]).stream(3)) == [0, 1, 2]

    bus.publisher("from.python", Everything).send_tracked(SAMPLE).result(60)
    assert peer.wait() == 0


def test_the_wheel_has_the_librarys_version():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    assert project["project"]["version"] == towpath.__version__
