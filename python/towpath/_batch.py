"""Deliveries that are handled together."""

import array
import dataclasses
from collections.abc import Iterator, Sequence
from types import TracebackType
from typing import Any, Self, TypeVar, overload

from towpath import _native
from towpath._errors import InvalidArgument
from towpath._native import Delivery

T = TypeVar("T")


class Batch(Sequence[Delivery[T]]):
    """One or more deliveries, which are settled as one `Delivery` is.

    Each may also be given an outcome of its own first. One that was never looked at comes again,
    unless it is settled by `settle`. Batches that keep failing get smaller, until the bad message
    stands alone.
    """

    __slots__ = ("_columns", "_deliveries")

    def __init__(self, deliveries: list[Delivery[T]], source: _native.Subscription) -> None:
        self._deliveries = deliveries
        self._columns = source.columns(deliveries[0])

    def values(self) -> list[T]:
        """The value of each delivery."""
        return [delivery.value for delivery in self._deliveries]

    def columns(self) -> dict[str, Any]:
        """For structs or tables, each member's values under its name.

        Numbers come as an `array.array` of their own width, which NumPy reads in place, and all
        else as a list, with `None` where a record lacks the member.
        """
        rows = [_members(value) for value in self.values()]
        formats = dict(self._columns)
        for row in rows:  # the publishers of a batch may differ in their types
            if not row.keys() <= formats.keys():
                formats |= {name: "" for name in row if name not in formats}
        return {
            name: _column([row.get(name) for row in rows], code) for name, code in formats.items()
        }

    def settle(self) -> None:
        """They were all handled."""
        for delivery in self._deliveries:
            delivery.settle()

    def _conclude(self, error: BaseException | None) -> None:
        for delivery in self._deliveries:
            delivery._conclude(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._conclude(error)

    def __len__(self) -> int:
        return len(self._deliveries)

    def __iter__(self) -> Iterator[Delivery[T]]:
        return iter(self._deliveries)

    @overload
    def __getitem__(self, index: int) -> Delivery[T]: ...
    @overload
    def __getitem__(self, index: slice) -> list[Delivery[T]]: ...
    def __getitem__(self, index: int | slice) -> Delivery[T] | list[Delivery[T]]:
        return self._deliveries[index]


def _members(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise InvalidArgument(f"a {type(value).__name__} has no columns; use values()")


def _column(values: list[Any], code: str) -> Any:
    try:
        numbers = array.array(code, values) if code else values
    except (TypeError, OverflowError):
        return values
    # Another publisher's doubles must not be rounded to the first one's floats.
    is_changed = code == "f" and any(
        a != b and a == a for a, b in zip(values, numbers, strict=True)
    )
    return array.array("d", values) if is_changed else numbers
