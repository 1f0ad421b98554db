"""Numbers that were received side by side."""

import array
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, cast, overload

from towpath import _native

T = TypeVar("T", int, float)


class Vector(_native.Buffer, Sequence[T]):
    """A read-only sequence of numbers, which `numpy.asarray` and `memoryview` read in place.

    As a member's type, `Vector[Float32]` is C++'s `std::vector<float>`. Any list, array or
    buffer of numbers may be sent for it.
    """

    __slots__ = ()
    __module__ = "towpath"
    __hash__ = None  # type: ignore[assignment]

    def _view(self) -> Any:
        return memoryview(cast(bytes, self))

    def tolist(self) -> list[T]:
        """A copy, as Python's own numbers."""
        return cast(list[T], self._view().tolist())

    def __len__(self) -> int:
        return len(self._view())

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> Any:
        found = self._view()[index]
        return found.tolist() if isinstance(index, slice) else found

    def __iter__(self) -> Iterator[T]:
        return iter(self._view())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, list | tuple):
            return self.tolist() == list(other)
        return cast(bool, self._view().__eq__(other))

    def __repr__(self) -> str:
        return f"Vector({self.tolist()})"

    def __reduce__(self) -> tuple[Any, ...]:
        view = self._view()
        return array.array, (view.format, view.tobytes())


_native.set_vector_class(Vector)
