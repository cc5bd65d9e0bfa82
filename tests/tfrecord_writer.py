"""Writes TFRecord files and tf.train.Example by hand, also in ways that no library would."""

import struct


def _crc_step(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_step(byte) for byte in range(256)]


def with_checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ _CRC_TABLE[crc & 0xFF ^ byte]
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    return with_checksum(struct.pack("<Q", length))


def framed(records):
    return b"".join(header(len(record)) + with_checksum(record) for record in records)


def write(path, records):
    path.write_bytes(framed(records))
    return path


def varint(value):
    value &= 2**64 - 1
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def field(number, value):
    return varint(number << 3 | 2) + varint(len(value)) + value


def strings(values):
    return field(1, b"".join(field(1, value) for value in values))


def floats(values, packed=True):
    each = [struct.pack("<f", value) for value in values]
    return field(2, field(1, b"".join(each)) if packed else b"".join(b"\x0d" + v for v in each))


def integers(values, packed=True):
    each = [varint(int(value)) for value in values]
    return field(3, field(1, b"".join(each)) if packed else b"".join(b"\x08" + v for v in each))


def example(**features):
    """Each feature is what `strings`, `floats` or `integers` gives."""
    entries = (field(1, name.encode()) + field(2, value) for name, value in features.items())
    return field(1, b"".join(field(1, entry) for entry in entries))


def feature_lists(**lists):
    """What a SequenceExample has after its context. Each list is a sequence of features."""
    steps = {name: b"".join(field(1, step) for step in each) for name, each in lists.items()}
    entries = (field(1, name.encode()) + field(2, value) for name, value in steps.items())
    return field(2, b"".join(field(1, entry) for entry in entries))


def as_lists(column):
    """A column of a batch as plain lists, with `bytes` for byte strings."""
    if not hasattr(column, "dtype"):
        return [as_lists(row) for row in column]
    return column.tobytes() if column.dtype == "uint8" else column.tolist()
