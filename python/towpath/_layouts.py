"""Annotations as types on the wire, in the grammar of docs/types.md.

The library encodes and decodes plain values: dicts, lists, numbers, text and buffers. A layout
says how the user's classes become those, and back. A value of the wrong class is passed on as
it is, so that the library's error names its place.
"""

import dataclasses
import datetime
import enum
import functools
import operator
import re
import sys
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, get_args, get_origin

from towpath._errors import InvalidArgument
from towpath._vector import Vector

Convert = Callable[[Any], Any]


@dataclass(frozen=True)
class Width:
    """Marks a number as narrower than 64 bits, or as unsigned."""

    head: str


@dataclass(frozen=True)
class Length:
    """`Annotated[list[float], Length(3)]` is C++'s `std::array<double, 3>`."""

    count: int


@dataclass(frozen=True)
class Layout:
    shape: str
    description: str
    classes: tuple[type, ...]
    """Those of its values, by which a union chooses its case."""
    zero: Callable[[], Any]
    """The plain value of a member that an older writer lacks, if it has no default."""
    to_plain: Convert | None = None
    from_plain: Convert | None = None
    name: str = ""

    def send(self, value: Any) -> Any:
        return value if self.to_plain is None else self.to_plain(value)

    def take(self, plain: Any) -> Any:
        return plain if self.from_plain is None else self.from_plain(plain)


_NUMBERS = {
    f"{sign}{bits}": f"{name}{bits}"
    for sign, name in (("i", "int"), ("u", "uint"))
    for bits in (8, 16, 32, 64)
} | {"f32": "float", "f64": "double"}
_NANOSECONDS = "duration(i64,1/1000000000)"
_MICROSECOND = datetime.timedelta(microseconds=1)
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
# C++ finds an enumerator's name only in this range, or at one bit of flags.
_NAMED_NUMBERS = range(-128, 1024)


def _escaped(name: str) -> str:
    return re.sub("[(),:;=%]", lambda mark: f"%{ord(mark[0]):02X}", name)


def _leaf(shape: str, kind: type, zero: Any, *converters: Convert | None) -> Layout:
    return Layout(shape, shape, (kind,), lambda: zero, *converters)  # type: ignore[arg-type]


def _composite(head: str, parts: Sequence[Layout], last: str = "") -> tuple[str, str]:
    return (
        f"{head}({','.join(part.shape for part in parts)}{last})",
        f"{head}({','.join(part.description for part in parts)}{last})",
    )


def _only(kind: type | tuple[type, ...], convert: Convert) -> Convert:
    return lambda value: convert(value) if isinstance(value, kind) else value


_LEAVES: dict[Any, Layout] = {
    bool: _leaf("bool", bool, False),
    int: _leaf("i64", int, 0),
    float: _leaf("f64", float, 0.0),
    str: _leaf("string", str, ""),
    bytes: _leaf("bytes", bytes, b"", None, bytes),
    memoryview: _leaf("bytes", memoryview, b"", None, memoryview),
    None: _leaf("none", types.NoneType, None),
    types.NoneType: _leaf("none", types.NoneType, None),
    datetime.timedelta: _leaf(
        _NANOSECONDS,
        datetime.timedelta,
        0,
        _only(datetime.timedelta, lambda span: span // _MICROSECOND * 1000),
        lambda ticks: ticks // 1000 * _MICROSECOND,
    ),
    datetime.datetime: _leaf(
        f"time_point({_NANOSECONDS},system)",
        datetime.datetime,
        0,
        _only(datetime.datetime, lambda time: (time.astimezone() - _EPOCH) // _MICROSECOND * 1000),
        lambda ticks: _EPOCH + ticks // 1000 * _MICROSECOND,
    ),
}


def _sequence(
    element: Layout, length: int | None, kind: type, from_plain: Convert | None
) -> Layout:
    texts = (
        _composite("vector", [element])
        if length is None
        else _composite("array", [element], f",{length}")
    )

    def send(items: Any) -> list[Any]:
        return [element.send(item) for item in items]

    return Layout(
        *texts,
        classes=(kind,),
        zero=lambda: [element.zero() for _ in range(length or 0)],
        to_plain=_only((list, tuple), send) if element.to_plain else None,
        from_plain=from_plain,
    )


def _list(element: Layout, length: int | None, kind: type) -> Layout:
    def take(items: Any) -> Any:
        return kind(map(element.from_plain, items) if element.from_plain else items)

    return _sequence(element, length, kind, take)


def _array(scalar: Any, length: int | None, place: str) -> Layout:
    numpy = sys.modules["numpy"]
    scalar = (get_args(scalar) or [scalar])[0]
    is_number = isinstance(scalar, type) and issubclass(scalar, numpy.number)
    dtype = numpy.dtype(scalar) if is_number else None
    if dtype is None or (head := f"{dtype.kind}{dtype.itemsize * 8}") not in _NUMBERS:
        raise InvalidArgument(f"{place} needs a type of number, as in NDArray[numpy.float32]")
    element = _leaf(head, scalar, 0)
    return _sequence(element, length, numpy.ndarray, lambda items: numpy.asarray(items, dtype))


def _tuple(parts: list[Layout]) -> Layout:
    def send(items: Any) -> Any:
        if len(items) != len(parts):
            return items
        return [part.send(item) for part, item in zip(parts, items, strict=True)]

    return Layout(
        *_composite("fields", parts),
        classes=(tuple,),
        zero=lambda: [part.zero() for part in parts],
        to_plain=_only((list, tuple), send),
        from_plain=lambda items: tuple(map(Layout.take, parts, items)),
    )


def _map(key: Layout, mapped: Layout, place: str) -> Layout:
    if "versioned" in key.shape:
        raise InvalidArgument(f"{place} has dataclasses for keys; use tuples")
    return Layout(
        *_composite("map", [key, mapped], ",varint"),
        classes=(Mapping,),
        zero=dict,
        to_plain=_only(
            Mapping, lambda all: {_key(key.send(k)): mapped.send(v) for k, v in all.items()}
        ),
        from_plain=lambda all: {key.take(k): mapped.take(v) for k, v in all.items()},
    )


def _key(plain: Any) -> Any:
    return tuple(map(_key, plain)) if isinstance(plain, list) else plain


def _optional(inner: Layout) -> Layout:
    def unless_none(convert: Convert | None) -> Convert | None:
        if convert is None:
            return None
        present = convert
        return lambda value: None if value is None else present(value)

    return Layout(
        *_composite("optional", [inner]),
        classes=(*inner.classes, types.NoneType),
        zero=lambda: None,
        to_plain=unless_none(inner.to_plain),
        from_plain=unless_none(inner.from_plain),
    )


def _variant(cases: list[Layout], place: str) -> Layout:
    if len({case.classes for case in cases}) < len(cases):
        raise InvalidArgument(f"{place} has cases whose values cannot be told apart")
    # The library keys a case by its type, or by its index if two have one name.
    labels = [case.name or _NUMBERS.get(case.shape) or case.shape.split("(")[0] for case in cases]
    by_label = {
        label if labels.count(label) == 1 else str(index): cases[index]
        for index, label in enumerate(labels)
    }

    def send(value: Any) -> Any:
        exact = [index for index, case in enumerate(cases) if type(value) in case.classes]
        fitting = exact or [i for i, case in enumerate(cases) if isinstance(value, case.classes)]
        return {str(fitting[0]): cases[fitting[0]].send(value)} if fitting else value

    def take(plain: dict[str, Any]) -> Any:
        [(label, value)] = plain.items()
        return by_label[label].take(value)

    return Layout(
        f"tagged({','.join(f'{i}({case.shape})' for i, case in enumerate(cases))})",
        f"tagged({','.join(f'{i}({case.description})' for i, case in enumerate(cases))})",
        classes=(),
        zero=lambda: {next(iter(by_label)): cases[0].zero()},
        to_plain=send,
        from_plain=take,
    )


def _enum(kind: type[enum.Enum], head: str) -> Layout:
    members: list[Any] = list(kind)
    is_flags = issubclass(kind, enum.Flag)
    if all(isinstance(member.value, int) for member in members):
        numbers = {member: member.value for member in members}
    else:
        numbers = {member: index for index, member in enumerate(members)}
    if is_flags:
        numbers |= {member: 0 for member in kind.__members__.values() if member.value == 0}
    by_number = {number: member for member, number in numbers.items()}
    first, last = min(0, *by_number, 0), max(0, *by_number, 0)
    if is_flags:
        last = functools.reduce(operator.or_, by_number, 0)
    names = "".join(
        f";{number}={_escaped(member.name)}"
        for number, member in by_number.items()
        if is_flags or number in _NAMED_NUMBERS
    )

    def take(plain: str | int) -> Any:
        if isinstance(plain, str):
            return kind[plain]
        return by_number[plain] if plain in by_number else kind(plain)

    return Layout(
        f"enum({head})",
        f"enum;range={first}..{last};strict{names};type={_escaped(kind.__name__)}({head})",
        classes=(kind,),
        zero=lambda: 0 if is_flags or 0 in by_number else next(iter(by_number), 0),
        to_plain=_only(kind, lambda member: numbers.get(member, member.value)),
        from_plain=take,
        name=kind.__name__,
    )


def _struct(kind: type, place: str, outer: tuple[type, ...]) -> Layout:
    if kind in outer:
        raise InvalidArgument(f"{place} holds a {kind.__name__} inside a {kind.__name__}")
    try:
        hints = typing.get_type_hints(kind, include_extras=True)
    except NameError as unknown:
        raise InvalidArgument(f"an annotation of {place} cannot be resolved: {unknown}") from None
    fields = dataclasses.fields(kind)
    parts = {
        field.name: layout_of(hints[field.name], f"{place}.{field.name}", (*outer, kind))
        for field in fields
    }
    senders = [(name, part.to_plain) for name, part in parts.items() if part.to_plain]
    takers = [(name, part.from_plain) for name, part in parts.items() if part.from_plain]
    missing = dataclasses.MISSING
    required = [f.name for f in fields if f.default is missing and f.default_factory is missing]
    set_later = [field.name for field in fields if not field.init]

    def send(value: Any) -> Any:
        if isinstance(value, kind):
            plain = {name: getattr(value, name) for name in parts}
        elif isinstance(value, dict):
            plain = dict(value)
        else:
            return value
        for name, convert in senders:
            if name in plain:
                plain[name] = convert(plain[name])
        return plain

    def take(plain: dict[str, Any]) -> Any:
        if len(plain) < len(parts):
            plain = {name: parts[name].zero() for name in required} | plain
        for name, convert in takers:
            if name in plain:
                plain[name] = convert(plain[name])
        if not set_later:
            return kind(**plain)
        later = {name: plain.pop(name) for name in set_later if name in plain}
        made = kind(**plain)
        for name, value in later.items():
            object.__setattr__(made, name, value)
        return made

    members = ",".join(f"{name}:{part.description}" for name, part in parts.items())
    return Layout(
        _composite("versioned", list(parts.values()))[0],
        f"versioned;type={_escaped(kind.__name__)}({members})",
        classes=(kind,),
        zero=dict,
        to_plain=send,
        from_plain=take,
        name=kind.__name__,
    )


def _marks(marks: Sequence[Any]) -> tuple[str | None, int | None]:
    """The width and the length. A width may be given as a number's type: `Annotated[E, UInt8]`."""
    flat = [each for mark in marks for each in getattr(mark, "__metadata__", [mark])]
    widths = [mark.head for mark in flat if isinstance(mark, Width)]
    lengths = [mark.count for mark in flat if isinstance(mark, Length)]
    return widths[-1] if widths else None, lengths[-1] if lengths else None


def layout_of(hint: Any, place: str = "", outer: tuple[type, ...] = ()) -> Layout:
    """`place` names `hint` in errors, and `outer` has the dataclasses that it lies in."""
    place = place or getattr(hint, "__name__", "the type")
    width, length = None, None
    if get_origin(hint) is Annotated:
        hint, *marks = get_args(hint)
        width, length = _marks(marks)
    origin, arguments = get_origin(hint), get_args(hint)

    def part(argument: Any) -> Layout:
        return layout_of(argument, place, outer)

    if width is not None and hint in (int, float):
        return _leaf(width, hint, hint())
    if hint is None or (isinstance(hint, type) and hint in _LEAVES):
        return _LEAVES[hint]
    if isinstance(hint, typing.NewType):
        return part(hint.__supertype__)
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        return _enum(hint, width or "i32")
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _struct(hint, place, outer)
    if origin in (typing.Union, types.UnionType):
        cases = [part(case) for case in arguments if case is not types.NoneType]
        inner = cases[0] if len(cases) == 1 else _variant(cases, place)
        return inner if len(cases) == len(arguments) else _optional(inner)
    if origin in (list, Sequence) and len(arguments) == 1:
        return _list(part(arguments[0]), length, list)
    if origin is tuple and arguments[1:] == (...,):
        return _list(part(arguments[0]), length, tuple)
    if origin is tuple and arguments:
        return _tuple([part(argument) for argument in arguments])
    if origin in (dict, Mapping) and len(arguments) == 2:
        return _map(part(arguments[0]), part(arguments[1]), place)
    if origin is Vector and (element := part(arguments[0])).shape in _NUMBERS:
        return _sequence(element, length, Vector, None)
    if getattr(origin, "__name__", "") in ("ndarray", "NDArray") and "numpy" in sys.modules:
        return _array(arguments[-1], length, place)
    raise InvalidArgument(
        f"{place} is {hint!r}, which cannot be sent; use str, bytes, bool, a number, an enum, a "
        "dataclass, or a list, tuple, dict or union of those that says what it holds"
    )
