import array
import enum
import itertools
import math
import pickle
from dataclasses import dataclass, field
from typing import Annotated

import numpy
import numpy.typing
import pytest

import towpath


@dataclass
class Stop:
    lat: float
    level: towpath.UInt8 = 0


@dataclass
class Trip:
    rider: str
    stops: list[Stop] = field(default_factory=list)
    photo: bytes = b""
    weight: towpath.Float32 = 0


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclass(frozen=True, slots=True, kw_only=True)
class Derived:
    side: int
    area: int = field(init=False, default=0)


@dataclass
class Tree:
    children: list["Tree"]


TOPICS = itertools.count()


def pass_on(bus, value, writer, reader=None):
    topic = f"t{next(TOPICS)}"
    taken = bus.subscribe(topic, reader)
    bus.publisher(topic, writer).send(value)
    with taken.receive() as delivery:
        return delivery.value


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (str, ""),
        (str, "naïve \udcff"),
        (bytes, b""),
        (bytes, bytes(100_000)),
        (int, -(2**63)),
        (towpath.UInt64, 2**64 - 1),
        (float, math.inf),
        (bool, True),
        (None, None),
        (Colour, Colour.BLUE),
        (Derived, Derived(side=2)),
        (Trip, Trip("ada", [Stop(1.5, 255)], b"\0", 0.5)),
        (list[int], []),
        (list[bool], [True, False]),
        (list[list[Colour]], [[Colour.RED], []]),
        (tuple[float, ...], (1.0, 2.0)),
        (dict[tuple[int, Colour], Stop | None], {(1, Colour.RED): None, (2, Colour.RED): Stop(1)}),
        (list[int | str | bool | Stop | None], [1, "a", True, Stop(2), None]),
    ],
    ids=lambda each: repr(each)[:30],
)
def test_a_value_comes_back_as_it_was(bus, kind, value):
    taken = pass_on(bus, value, kind, kind)
    assert taken == value
    assert type(taken) is type(value)


def test_without_a_type_each_writer_is_read_by_its_own(bus):
    taken = bus.subscribe("t")
    sent = [(Trip, Trip("ada", [Stop(1.5)])), (str, "a"), (Colour, Colour.RED), (list[int], [1])]
    expected = [
        {"rider": "ada", "stops": [{"lat": 1.5, "level": 0}], "photo": b"", "weight": 0},
        "a",
        "RED",
        [1],
    ]
    for (kind, value), plain in zip(sent, expected, strict=True):
        bus.publisher("t", kind).send(value)
        with taken.receive() as delivery:
            assert delivery.value == plain


@pytest.mark.parametrize(
    ("kind", "value", "named"),
    [
        (Trip, Trip(7), "rider"),
        (Trip, Trip(b"ada"), "rider"),
        (Trip, Trip("\ud800"), "rider"),
        (Trip, Trip("a", [Stop(1), Stop(1, 256)]), r"stops\[1\]\.level"),
        (Trip, Trip("a", [Stop("NaN")]), r"stops\[0\]\.lat"),
        (Trip, Trip("a", [Stop(1, 1.5)]), "level"),
        (Trip, Trip("a", [Stop(1, True)]), "level"),
        (Trip, Trip("a", [Stop(1, 10**5000)]), "level"),
        (Trip, Trip("a", [Stop(None)]), "lat"),
        (Trip, Trip("a", [object()]), r"stops\[0\]"),
        (Trip, Trip("a", photo="abcd"), "photo"),
        (Trip, Trip("a", weight=1e39), "weight"),
        (Trip, Stop(1), "Stop"),
        (str, b"a", "str"),
        (bytes, "a", "bytes"),
        (int, 2**63, "out of range"),
        (list[int], b"abc", "array"),
        (list[towpath.Int8], numpy.array([1, 200]), r"\[1\]"),
        (Annotated[list[int], towpath.Length(3)], [1, 2], "array of 3"),
        (Colour, "GREEN", "GREEN"),
    ],
    ids=lambda each: "",
)
def test_a_value_that_does_not_fit_is_named_and_not_sent(bus, kind, value, named):
    out = bus.publisher("t", kind)
    with pytest.raises(towpath.InvalidArgument, match=named):
        out.send(value)
    assert out.stats().sent == 0


def test_a_value_that_holds_itself_is_refused(bus):
    endless = []
    endless.append(endless)
    with pytest.raises(towpath.InvalidArgument, match="deeper"):
        bus.publisher("t", list[int]).send(endless)


@pytest.mark.parametrize(
    ("kind", "named"),
    [(Tree, "Tree.children"), (dict, "dict"), (set[int], "set"), (list[int] | list[str], "apart")],
)
def test_a_type_that_cannot_be_sent_is_named(bus, kind, named):
    with pytest.raises(towpath.InvalidArgument, match=named):
        bus.publisher("t", kind)


def test_members_may_be_appended_but_not_moved(bus, events):
    @dataclass
    class Old:
        rider: str

    @dataclass
    class New:
        rider: str
        first: Stop
        tip: int = 5

    @dataclass
    class Renamed:
        driver: str

    assert pass_on(bus, Trip("ada", [Stop(1)]), Trip, Old) == Old("ada")
    assert pass_on(bus, Old("ada"), Old, New) == New("ada", Stop(0), 5)
    handles = bus.publisher("u", Old), bus.subscribe("u", Renamed)
    assert "driver" in events.next("type_mismatch").message
    assert handles[1].stats().publishers == 0


def test_a_value_that_its_class_refuses_is_reported_and_reaches_no_handler(bus):
    @dataclass
    class Checked:
        lat: float

        def __post_init__(self):
            if self.lat > 90:
                raise ValueError("off the map")

    taken = bus.subscribe("t", Checked)
    out = bus.publisher("t", Stop)
    bad = out.send_tracked(Stop(91))
    out.send(Stop(1))
    assert next(iter(taken)).value == Checked(1)
    with pytest.raises(towpath.Failed, match="off the map"):
        bad.result()


def test_large_bytes_are_not_copied(bus):
    sent = bytes(range(256)) * 4096
    taken = pass_on(bus, sent, bytes)
    assert isinstance(taken, memoryview)
    assert taken.readonly
    assert numpy.shares_memory(numpy.frombuffer(taken, "u1"), numpy.frombuffer(sent, "u1"))


def test_a_buffer_is_sent_as_it_was_at_the_time(bus):
    taken = bus.subscribe("t", bytes)
    out = bus.publisher("t", bytes, compression="lz4")
    changing = bytearray(1_000_000)
    out.send(changing)
    changing[0] = 1
    out.send(numpy.arange(6, dtype="u1")[::2])
    with taken.receive() as first, taken.receive() as second:
        assert (first.value, second.value) == (bytes(1_000_000), b"\0\2\4")


def test_numpy_reads_vectors_in_place(bus):
    @dataclass
    class Frame:
        samples: numpy.typing.NDArray[numpy.float32]
        marks: towpath.Vector[towpath.Int16]

    samples = numpy.arange(100_000, dtype="f4")
    plain = pass_on(bus, Frame(samples, [1, -2]), Frame)
    view = numpy.asarray(plain["samples"])
    assert (view.dtype, view.flags.owndata, view.flags.writeable) == ("f4", False, False)
    assert numpy.array_equal(view, samples)
    marks = plain["marks"]
    assert (list(marks), marks[-1], marks[:1], len(marks)) == ([1, -2], -2, [1], 2)
    assert pickle.loads(pickle.dumps(marks)) == array.array("h", [1, -2])

    typed = pass_on(bus, Frame(numpy.array([0.1, 2])[::-1], marks), Frame, Frame)
    assert typed.samples.tolist() == [2, numpy.float32(0.1)]
    assert typed.marks == [1, -2]
    assert pass_on(bus, numpy.uint8(3), int) == 3
    assert pass_on(bus, numpy.eye(2), list[list[float]], list[list[float]]) == [[1, 0], [0, 1]]


@pytest.mark.parametrize("reader", [None, Trip])
def test_a_batch_gives_columns(bus, reader):
    taken = bus.subscribe("t", reader)
    out = bus.publisher("t", Trip)
    out.send(Trip("ada", weight=1))
    out.send(Trip("bob", weight=2))
    with taken.receive_batch(2, 120) as batch:
        columns = batch.columns()
    assert columns["rider"] == ["ada", "bob"]
    assert columns["weight"] == array.array("f", [1, 2])
    assert numpy.asarray(columns["weight"]).dtype == "f4"
    out.flush()


@pytest.fixture
def schema(tmp_path):
    file = tmp_path / "order.fbs"
    file.write_text("""
        namespace shop;
        enum Size : byte { small, large }
        struct Point { x: float; y: float; }
        table Note { text: string (required); }
        union Extra { Note }
        table Order {
          id: ulong; size: Size; price: float = 1.5; tip: int = null; at: Point; notes: [Note];
          weights: [double]; photo: [ubyte]; extra: Extra; free: [ubyte] (flexbuffer);
        }
        root_type Order;
    """)
    return towpath.Schema.load(file)


def test_tables_are_dicts(bus, schema):
    order = {
        "id": 2**64 - 1,
        "size": "large",
        "price": -math.inf,
        "tip": 0,
        "at": {"x": 1.0, "y": 2.0},
        "notes": [{"text": "a"}],
        "weights": [0.1, 1e300],
        "photo": bytes(100_000),
        "extra_type": "Note",
        "extra": {"text": "b"},
        "free": {"any": [1, "thing"]},
    }
    assert schema.name == "shop.Order"
    assert pass_on(bus, order, schema) == order
    taken = pass_on(bus, {"weights": numpy.ones(3), "price": 123456789.0}, schema, schema)
    assert numpy.asarray(taken.pop("weights")).tolist() == [1, 1, 1]
    assert taken == {
        "id": 0,
        "size": "small",
        "price": 123456792,
        "tip": None,
        "extra_type": "NONE",
    }
    assert math.isnan(pass_on(bus, {"price": math.nan}, schema)["price"])


@pytest.mark.parametrize(
    ("order", "named"),
    [
        ({"id": -1}, "id"),
        ({"colour": 1}, "colour"),
        ({"notes": [{}]}, r"notes\[0\]\.text"),
        ({"notes": [{"text": {1}}]}, r"notes\[0\]\.text"),
        ({"photo": numpy.array([256])}, r"photo\[0\]"),
        ([], "object"),
    ],
)
def test_a_dict_that_does_not_fit_its_table_is_named(bus, schema, order, named):
    with pytest.raises(towpath.InvalidArgument, match=named):
        bus.publisher("t", schema).send(order)


def test_a_schema_that_is_missing_is_named(tmp_path):
    with pytest.raises(towpath.Error, match=r"absent\.fbs"):
        towpath.Schema.load(tmp_path / "absent.fbs")
