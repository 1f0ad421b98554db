"""Reads size-prefixed sample.Reading tables, and writes each back doubled and in upper case."""

import sys

import flatbuffers
from flatbuffers import encode, number_types, packer, util

data = sys.stdin.buffer.read()
at = 0
while at < len(data):
    root = at + 4 + encode.Get(packer.uoffset, data, at + 4)
    table = flatbuffers.table.Table(data, root)
    sensor = table.String(root + table.Offset(4))
    value = table.Get(number_types.Float64Flags, root + table.Offset(6))
    at += 4 + util.GetSizePrefix(data, at)

    builder = flatbuffers.Builder(0)
    name = builder.CreateString(sensor.upper())
    builder.StartObject(2)
    builder.PrependUOffsetTRelativeSlot(0, name, 0)
    builder.PrependFloat64Slot(1, 2 * value, 0.0)
    builder.FinishSizePrefixed(builder.EndObject())
    sys.stdout.buffer.write(builder.Output())
