"""What a batch of a column is, which follows from its Arrow type and from where it has nulls."""

import json
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import types

from fastread.readers.masked import masked_dtype
from fastread.readers.outputs import Shape

_OBJECT, _BYTE = np.dtype(object), np.dtype(np.uint8)
_BYTE_ARRAYS = pa.binary(), pa.large_binary(), pa.binary_view()
_HUGGING_FACE_TENSOR = "datasets.features.features.Array"


class Kind(NamedTuple):
    """It is the same in every batch. ``"bytes"`` and ``"lists"`` come as a `Ragged`."""

    name: Literal["numbers", "times", "text", "bytes", "lists", "struct", "objects"]
    #: That of its reader, or of a `Ragged`'s values. For numbers with nulls, a `masked_dtype`.
    dtype: np.dtype[Any] = _OBJECT
    #: Of one row of numbers.
    shape: Shape = ()

    @property
    def is_ragged(self) -> bool:
        return self.name in ("bytes", "lists")


def kind_of(field: pa.Field, has_nulls: bool = False, has_null_items: bool = False) -> Kind:
    """`has_null_items` says whether a list holds a null, at any depth."""
    type = field.type
    if types.is_dictionary(type) and not types.is_nested(type.value_type):
        type = type.value_type
    shape, item = _tensor(field)
    if shape and not (has_nulls or has_null_items):
        return Kind("numbers", _number_dtype(item), shape)
    if shape or _extension(field)[0]:
        return Kind("objects")
    if _is_number(type):
        return Kind("numbers", (masked_dtype if has_nulls else np.dtype)(_number_dtype(type)))
    if types.is_timestamp(type) or types.is_duration(type):
        return Kind("times", np.dtype(f"{'m8' if types.is_duration(type) else 'M8'}[{type.unit}]"))
    if types.is_date(type):
        return Kind("times", np.dtype("M8[D]" if types.is_date32(type) else "M8[ms]"))
    if is_text(type):
        return Kind("text")
    if type in _BYTE_ARRAYS or types.is_fixed_size_binary(type):
        return Kind("bytes", _BYTE)
    if is_list(type) and _is_number(type.value_type) and not has_null_items:
        return Kind("lists", _number_dtype(type.value_type))
    if types.is_struct(type) and 0 < len({each.name for each in type}) == type.num_fields:
        return Kind("struct")
    return Kind("objects")


def _number_dtype(type: pa.DataType) -> np.dtype[Any]:
    dtype: np.dtype[Any] = pa.array([], type).to_numpy(zero_copy_only=False).dtype
    return dtype


def is_text(type: pa.DataType) -> bool:
    return type in (pa.string(), pa.large_string(), pa.string_view())


def is_list(type: pa.DataType) -> bool:
    """Of any length. A map is none."""
    return isinstance(
        type, pa.ListType | pa.LargeListType | pa.ListViewType | pa.LargeListViewType
    ) and not types.is_map(type)


def storage_type(type: pa.DataType) -> pa.DataType:
    return type.storage_type if isinstance(type, pa.BaseExtensionType) else type


def _is_number(type: pa.DataType) -> bool:
    return bool(types.is_integer(type) or types.is_floating(type) or types.is_boolean(type))


def _tensor(field: pa.Field) -> tuple[Shape, pa.DataType]:
    """The shape of a row, and the type of its numbers. The shape is empty if it is no tensor."""
    shape: list[Any] = []
    type = storage_type(field.type)
    name, parameters = _extension(field)
    if isinstance(field.type, pa.FixedShapeTensorType):
        order = field.type.permutation or []
        shape, type = field.type.shape if order == sorted(order) else [], type.value_type
    elif name.startswith(_HUGGING_FACE_TENSOR):
        shape = json.loads(parameters)[0]
        while is_list(type):
            type = type.value_type
    elif not name:
        while types.is_fixed_size_list(type):
            shape, type = [*shape, type.list_size], type.value_type
    return tuple(shape) if _is_number(type) and None not in shape else (), type


def _extension(field: pa.Field) -> tuple[str, bytes]:
    """Its name and parameters. Hugging Face's are told whether or not `datasets` is imported."""
    if isinstance(field.type, pa.ExtensionType):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    if isinstance(field.type, pa.BaseExtensionType):
        return field.type.extension_name, b""
    metadata = field.metadata or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode()
    is_tensor = name.startswith(_HUGGING_FACE_TENSOR)
    return (name, metadata[b"ARROW:extension:metadata"]) if is_tensor else ("", b"")
