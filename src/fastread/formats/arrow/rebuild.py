"""Makes a pyarrow array of what the core has read, for columns whose rows are Python objects."""

import numpy as np
import pyarrow as pa

from fastread import _core
from fastread.formats.arrow.nodes import Encoding, Node
from fastread.formats.tables.kinds import is_text


def as_pyarrow(
    read: _core.ArrowRows, nodes: list[Node], number: int, type: pa.DataType
) -> pa.Array:
    """Node `number`, of this type but with its dictionaries decoded."""
    if isinstance(type, pa.BaseExtensionType):
        storage = as_pyarrow(read, nodes, number, type.storage_type)
        return type.wrap_array(storage) if storage.type == type.storage_type else storage
    encoding, width, _, children = nodes[number]
    if encoding == Encoding.DICTIONARY:
        return as_pyarrow(read, nodes, children[0], type.value_type)
    count, is_null, values = read.items(number)
    if encoding == Encoding.NULL:
        return pa.nulls(count)

    buffers = [None if is_null is None else np.packbits(~is_null, bitorder="little")]
    if encoding == Encoding.BITS:
        buffers.append(np.packbits(values, bitorder="little"))
    elif encoding != Encoding.GROUPS:
        buffers.append(values)
    fields = [type.field(place) for place in range(type.num_fields)]
    inner = [as_pyarrow(read, nodes, n, f.type) for n, f in zip(children, fields, strict=False)]
    fields = [f.with_type(a.type) for f, a in zip(fields, inner, strict=True)]
    if pa.types.is_map(type):
        type = pa.map_(*inner[0].type)
        buffers[1] = values.view(np.int64).astype(np.int32).view(np.uint8)
    elif pa.types.is_struct(type):
        type = pa.struct(fields)
    elif fields:
        type = (
            pa.list_(fields[0], width) if encoding == Encoding.GROUPS else pa.large_list(fields[0])
        )
    elif children:
        type = pa.large_string() if is_text(type) else pa.large_binary()
        buffers.append(read.items(children[0])[2])
    held = [None if each is None else pa.py_buffer(each) for each in buffers]
    return pa.Array.from_buffers(type, count, held, children=inner or None)
