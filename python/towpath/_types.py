"""What a handle's type may be, and the codec for each."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from towpath import _native
from towpath._layouts import Width, layout_of

Int8 = Annotated[int, Width("i8")]
Int16 = Annotated[int, Width("i16")]
Int32 = Annotated[int, Width("i32")]
UInt8 = Annotated[int, Width("u8")]
UInt16 = Annotated[int, Width("u16")]
UInt32 = Annotated[int, Width("u32")]
UInt64 = Annotated[int, Width("u64")]
Float32 = Annotated[float, Width("f32")]

Path = str | os.PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class Schema:
    """A FlatBuffers table as a type. Its values are dicts, with the keys that its JSON has."""

    _codec: _native.Codec

    @classmethod
    def load(cls, file: Path, table: str = "", *, include: Iterable[Path] = ()) -> "Schema":
        """Parses a `.fbs` file. `table` is by default its `root_type`, or its only table.

        `include` names more folders to look for included files in.
        """
        return cls(_native.Codec.of_schema(file, table, list(include)))

    @property
    def name(self) -> str:
        """The table's name, with its namespace."""
        return self._codec.name()

    def __repr__(self) -> str:
        return f"<Schema of {self.name}>"


def codec_of(kind: object) -> _native.Codec:
    if isinstance(kind, Schema):
        return kind._codec
    layout = layout_of(kind)
    return _native.Codec(
        layout.name or layout.shape,
        layout.shape,
        layout.description,
        layout.to_plain,
        layout.from_plain,
    )
