"""The data frames that pandas' ``to_hdf`` writes. Nothing is ever unpickled.

The fixed format keeps the columns of one dtype in ``blockN_values``, named by ``blockN_items``. The
table format is one array of records, in which only its ``data_columns`` have their own names.
"""

import posixpath
import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastread._errors import CorruptDataError
from fastread.formats.container import Container
from fastread.readers.batch import Batch
from fastread.readers.boxes import Boxes
from fastread.readers.memory import InMemory
from fastread.readers.reader import ArrayReader
from fastread.readers.views import Converted, Transposed, View, cast_to
from fastread.runtime.warn import warn_about
from fastread.sources.array import Array
from fastread.sources.table import Table

#: Makes each column's reader. None for one that holds text, categories or pickles.
Columns: TypeAlias = dict[str, Callable[[], ArrayReader] | None]

_INNER_NAME = re.compile(r"axis\d|block\d+_(items|values)|table")
_REWRITE = "read it with pandas.read_hdf"


def is_frame(container: Container, name: str) -> bool:
    kind = container.text("pandas_type", name) if container.is_group(name) else ""
    return kind in ("frame", "frame_table")


def _only_frame(container: Container) -> str | None:
    children = container.children()
    return children[0] if len(children) == 1 and is_frame(container, children[0]) else None


def open_frame(container: Container, frame: str) -> Table:
    columns, label = _columns(container, frame), container.label(frame)
    table = f"{frame}/table"
    if container.is_array(table) and container.has_attribute("values_block_0_kind", table):
        raise ValueError(
            f"{label} is a pandas frame in table format, whose column names are only in a pickle; "
            f"{_REWRITE}, and save it with format='fixed' or data_columns=True"
        )
    arrays = {name: Array(make(), f"{label}/{name}") for name, make in columns.items() if make}
    if not arrays:
        raise ValueError(f"{label} is a pandas frame without numeric columns; {_REWRITE}")
    if others := [name for name in columns if name not in arrays]:
        warn_about(
            "pandas",
            f"{label} is a pandas frame, of which {len(others)} columns such as {others[0]!r} are "
            f"not numeric and are left out; name the ones that you want, as in "
            f"[{f'{frame}/{next(iter(arrays))}'!r}], or {_REWRITE}.",
        )
    return Table._of(arrays, label, container.attrs(frame))


def find_column(container: Container, name: str) -> Array | None:
    """The column ``FRAME/COLUMN``. Where the file is one frame, ``COLUMN`` is enough."""
    if name.strip("/") in container and not _INNER_NAME.fullmatch(posixpath.basename(name)):
        return None
    # A column's name may have slashes of its own.
    splits = [(name[: at.start()].strip("/"), name[at.end() :]) for at in re.finditer("/", name)]
    for frame, column in [*splits, (_only_frame(container), name)]:
        if frame and is_frame(container, frame):
            try:
                columns = _columns(container, frame)
            except ValueError:
                if name in container:  # an inner array needs no names
                    return None
                raise
            if make := columns.get(column):
                return Array(make(), container.label(f"{frame}/{column}"))
            if column in columns:
                raise ValueError(f"{container.label(name)} is not numeric; {_REWRITE}")
    return None


def _columns(container: Container, frame: str) -> Columns:
    if container.text("pandas_type", frame) == "frame_table":
        return _table_columns(container, f"{frame}/table")
    columns: Columns = dict.fromkeys(_names(container, frame, "axis0"))
    for number in range(int(container.attrs(frame).get("nblocks", 0))):
        names = _names(container, frame, f"block{number}_items")
        if block := _block(container, f"{frame}/block{number}_values", len(names)):
            columns |= {name: partial(_column, *block, place) for place, name in enumerate(names)}
    return columns


def _names(container: Container, frame: str, key: str) -> list[str]:
    """The labels of an index, as text. Those of several levels are joined by slashes."""
    if container.text(f"{key}_variety", frame) != "multi":
        return _labels(container, frame, key)
    levels = []
    for level in range(int(container.attrs(frame).get(f"{key}_nlevels", 0))):
        labels = [*_labels(container, frame, f"{key}_level{level}"), "nan"]  # whose code is -1
        levels.append([labels[code] for code in container.load(f"{frame}/{key}_label{level}")])
    return ["/".join(parts) for parts in zip(*levels, strict=True)]


def _labels(container: Container, frame: str, key: str) -> list[str]:
    name = f"{frame}/{key}"
    if container.has_attribute("shape", name):  # it stands in for an empty array
        return []
    if container.has_attribute("PSEUDOATOM", name):
        raise ValueError(
            f"{container.label(frame)} is a pandas frame whose column names are only in a pickle; "
            f"{_REWRITE}, and save it with names that are all strings"
        )
    values, kind = container.load(name), container.text("kind", name)
    if values.dtype.kind == "S":
        values = np.char.decode(values, container.text("encoding", frame) or "utf-8", "replace")
    elif kind == "bool":
        values = values.astype(bool)
    elif (time := _time_dtype(kind)) is not None:
        values = values.astype(time)
    labels = list(map(str, values))
    if len(set(labels)) < len(labels):
        raise ValueError(f"{container.label(frame)} has two columns of one name; {_REWRITE}")
    return labels


def _block(container: Container, name: str, width: int) -> tuple[ArrayReader, np.dtype[Any]] | None:
    """Its rows and their meant dtype, if it is numeric."""
    if not container.is_array(name) or container.has_attribute("PSEUDOATOM", name):
        return None
    stated = container.text("value_type", name)
    dtype = _time_dtype(stated)
    if container.has_attribute("shape", name):  # it stands in for an empty array
        if dtype is None and not re.fullmatch(r"bool|(u?int|float|complex)\d+", stated):
            return None
        values = np.empty((0, width), stated if dtype is None else dtype)
        return InMemory(values), values.dtype
    block = container.reader(name)
    if block.dtype.kind not in "biufc":
        return None
    is_transposed = container.attrs(name).get("transposed")
    if is_transposed is None and container.has_attribute("transposed", name):
        raise CorruptDataError("its attribute 'transposed' can't be read", container.path, name)
    if not is_transposed:
        block = Transposed(block)
    if block.shape[1:] != (width,) and (width, len(block.shape)) != (1, 1):
        cause = f"it has shape {block.shape}, but {width} column names"
        raise CorruptDataError(cause, container.path, name)
    if container.holds_booleans(name):
        dtype = np.dtype(bool)
    return block, block.dtype if dtype is None else dtype


def _column(block: ArrayReader, dtype: np.dtype[Any], place: int) -> ArrayReader:
    return cast_to(_Column(block, place) if len(block.shape) == 2 else block, dtype)


class _Column(View):
    def __init__(self, block: ArrayReader, place: int) -> None:
        super().__init__(block, block.shape[:1], block.chunks and block.chunks[:1])
        self._place = place

    def fill_boxes(self, batch: Batch, boxes: Boxes, out: NDArray[Any]) -> None:
        corners = np.insert(boxes.corners, 1, self._place, axis=1)
        self.base.fill_boxes(batch, Boxes(corners, (*boxes.extent, 1), (*boxes.step, 1)), out)


def _table_columns(container: Container, name: str) -> Columns:
    records = container.reader(name)
    columns: Columns = {field: None for field in records.dtype.names or () if field != "index"}
    for field in columns:
        stored, stated = records.dtype[field], container.text(f"{field}_dtype", name)
        if stored.kind in "biufc" and container.text(f"{field}_meta", name) != "category":
            time = _time_dtype(stated)
            dtype = np.dtype(bool) if stated == "bool" else stored if time is None else time
            columns[field] = partial(Converted, records, dtype, partial(_cast_field, field))
    return columns


def _time_dtype(stated: str) -> np.dtype[Any] | None:
    """Times are stored as integers, in UTC."""
    match = re.match(r"(datetime64|timedelta64)(?:\[([mun]?s)\b)?", stated)
    return np.dtype(f"{match[1]}[{match[2] or 'ns'}]") if match else None


def _cast_field(field: str, records: NDArray[Any], out: NDArray[Any]) -> None:
    np.copyto(out, records[field], casting="unsafe")
