"""The wire format of protocol buffers, so that a device reads a model with numpy alone.

Malformed input raises ValueError.
"""

from collections.abc import Iterator
from typing import NamedTuple

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class Field(NamedTuple):
    number: int
    payload: memoryview
    whole: memoryview  # With its key and length.


def fields(message: bytes | memoryview) -> Iterator[Field]:
    """Yield the fields of a message in their stored order, copying nothing."""
    view, end = memoryview(message), 0
    while end < len(view):
        first = end
        key, start = _varint(view, first)
        if key & 7 == _VARINT:
            _, end = _varint(view, start)
        elif key & 7 == _DELIMITED:
            size, start = _varint(view, start)
            end = start + size
        else:
            end = start + _FIXED_BYTES.get(key & 7, len(view))
        if end > len(view):
            raise ValueError("it is cut short, or is not ONNX")
        yield Field(key >> 3, view[start:end], view[first:end])


def payloads(message: bytes | memoryview, number: int) -> list[memoryview]:
    """Return every value of the field `number`."""
    return [field.payload for field in fields(message) if field.number == number]


def joined(message: bytes | memoryview, number: int) -> bytes:
    """Return a field that is text, bytes, or one or more integers. It is empty if absent."""
    return b"".join(payloads(message, number))


def integers(payload: bytes) -> list[int]:
    found, end = [], 0
    while end < len(payload):
        value, end = _varint(payload, end)
        found.append(value)
    return found


def delimited(number: int, payload: bytes | memoryview) -> bytes:
    """Return a field that holds text, bytes or a message."""
    return _varint_bytes(number << 3 | _DELIMITED) + _varint_bytes(len(payload)) + payload


def _varint(view: bytes | memoryview, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(view[start : start + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, start + index + 1
    raise ValueError("it is cut short, or is not ONNX")


def _varint_bytes(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint_bytes(value >> 7)
