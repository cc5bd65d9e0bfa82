"""Rows of one shape and dtype."""

import copy
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastread import _core
from fastread.readers import masked
from fastread.readers.axes import Sliced
from fastread.readers.batch import Batch, Indices
from fastread.readers.memory import InMemory
from fastread.readers.outputs import Shape, check_output, empty
from fastread.readers.reader import ArrayReader
from fastread.readers.reshaped import Reshaped
from fastread.readers.stacked import stack_arrays
from fastread.readers.subset import ArraySubset
from fastread.readers.views import Patches, Transposed, cast_to
from fastread.sources import numpy_functions, shapes, variable
from fastread.sources.indices import as_indices
from fastread.sources.selection import Selection, select
from fastread.sources.source import Source


class Array(Source[NDArray[Any]]):
    """An array in one or more files, indexed as NumPy's are. `fastread.open` makes one.

    Every read returns a new, writable, C-ordered `numpy.ndarray`. For numbers with nulls it is a
    `numpy.ma.MaskedArray`.
    """

    _reader: ArrayReader

    @property
    def shape(self) -> Shape:
        return self._reader.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return masked.value_dtype(self._reader.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def chunks(self) -> Shape | None:
        """The shape of a stored chunk; None if there is no one such shape."""
        return self._reader.chunks

    @property
    def categories(self) -> NDArray[Any] | None:
        """For a categorical column, the values that its codes stand for; otherwise None."""
        return self._meaning.get("categories")

    @property
    def column_names(self) -> NDArray[Any] | None:
        """For a matrix of cells by genes, the genes' names; otherwise None."""
        return variable.column_names(self._meaning, self.shape)

    def take(self, indices: Any, axis: int = 0, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Reads the rows at `indices`, in that order, as `numpy.take` does.

        Parameters
        ----------
        indices : sequence, array or CPU tensor of integers
            May be unsorted, repeated, negative or empty, and of any number of dimensions.
        axis : int
            The axis that `indices` run along.
        out : numpy.ndarray, optional
            Receives the result. It must be C-contiguous, with the result's shape and dtype.
        """
        if axis != 0:
            axis = shapes.axis_number(axis, self.ndim)
            key = (*(slice(None),) * axis, as_indices(indices, self.shape[axis]))
            return self._read(select(key, self.shape), out)
        if out is None and _core.are_rows(indices, self._reader.length):  # the usual call
            self._count(len(indices))
            rows = self._reader.take(indices)
            return masked.as_masked(rows) if masked.is_masked(rows.dtype) else rows
        if out is None:
            self._require_memory(indices)
        batch = Batch()
        result = self._fill(batch, as_indices(indices, self._reader.length), out)
        batch.run(out is not None)
        return result if result.ndim or out is not None else result[()]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, np.ndarray) and key.dtype.kind in "iu":
            return self.take(key)
        result = self._read(select(key, self.shape))
        keeps_array = isinstance(key, tuple) and any(item is Ellipsis for item in key)
        return result if result.ndim or keeps_array else result[()]

    def reshape(self, *shape: int | Sequence[int]) -> Self:
        """A lazy view with another shape, in C order. One size may be -1."""
        resolved = shapes.reshaped(self.shape, shape)
        view = self._view(Reshaped(self._reader, resolved))
        view = view._with_axes(variable.reshaped, self.shape, resolved)
        return view._with_recipe(partial(Array.reshape, self, resolved))

    def astype(self, dtype: DTypeLike) -> Self:
        """A lazy view that converts what it reads, as `numpy.ndarray.astype` does."""
        resolved = shapes.converted(self.dtype, dtype)
        if resolved == self.dtype:
            return self
        view = self._view(cast_to(self._reader, resolved))
        return view._with_recipe(partial(Array.astype, self, resolved))

    @property
    def T(self) -> Self:
        """A lazy view with the axes reversed, for files whose samples are columns."""
        reader = self._reader
        view = self._view(reader.base if isinstance(reader, Transposed) else Transposed(reader))
        view = view._with_axes(variable.transposed, self.ndim)
        return view._with_recipe(partial(getattr, self, "T"))

    @property
    def lazy(self) -> "_Lazy":
        """``a.lazy[key]`` is a view of ``a[key]``, for slices, integers and one index list."""
        return _Lazy(self)

    def patches(self, shape: int | Sequence[int], stride: int | Sequence[int] = 1) -> Self:
        """A lazy view whose rows are all the boxes of this shape, in C order of their corners.

        Parameters
        ----------
        shape : int or sequence of int
            The box's size on the first axes. The remaining axes are taken whole.
        stride : int or sequence of int
            The distance between corners, on all of those axes or on each.
        """
        patch, steps = shapes.patch_and_stride(self.shape, shape, stride)
        view = self._view(Patches(self._reader, patch, steps))
        view = view._with_axes(variable.patched, self.shape, patch)
        return view._with_recipe(partial(Array.patches, self, patch, steps))

    def corners(self, indices: Any) -> Indices:
        """Where patches lie: for each index, its first element's place on every axis."""
        rows = as_indices(indices, len(self))
        corners = self._reader.corners(rows.ravel())
        return corners.reshape(*rows.shape, corners.shape[1])

    def __eq__(self, other: object) -> bool:
        # Or `np.flatnonzero(labels == 3)` would silently find nothing.
        if isinstance(other, int | float | complex | np.number | np.bool_):
            raise TypeError(f"{self._label} is in a file; to compare its values, read them: a[:]")
        return NotImplemented

    __hash__ = Source.__hash__

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"{self._label} is in a file, so an array of it is always a copy")
        if self._has_nulls:
            raise TypeError(f"{self._label} has nulls, which a plain array would hide; use a[...]")
        return np.asarray(self[...], dtype)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        return numpy_functions.call(Array, function, args, kwargs)

    @property
    def _has_nulls(self) -> bool:
        return masked.is_masked(self._reader.dtype)

    def _description(self) -> str:
        return f"shape {self.shape}, dtype {self.dtype}"

    def _row_description(self) -> str:
        return f"rows of shape {self.shape[1:]}, dtype {self.dtype}"

    def _least_row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def _sliced(self, key: Any) -> Self:
        selection = select(key, self.shape)
        if len(selection.points) > 1 or not selection.shape:
            raise IndexError(
                f"a lazy view needs an axis, and takes one flat list of indices, unlike {key!r}"
            )
        at = selection.points_at if selection.points else None
        backwards = tuple(axis + (at is not None and axis >= at) for axis in selection.backwards)
        origins = selection.origins
        reader = Sliced(self._reader, selection.boxes, selection.shape, at, backwards, origins[0])
        view = self._view(reader)._with_axes(variable.sliced, self.ndim, origins)
        return view._with_recipe(partial(Array._sliced, self, copy.deepcopy(key)))

    def _subset(self, rows: range | Indices) -> Self:
        return self._view(ArraySubset(self._reader, rows))._with_axes(variable.subset, rows)

    def _with_axes(self, change: Callable[..., Any], *args: Any) -> Self:
        return self._with_meaning(variable.with_axes(self._meaning, change, *args))

    def _stack(self, sources: Sequence[Self]) -> Self:
        return self._view(stack_arrays([source._reader for source in sources]))

    def _request(self, batch: Batch, rows: Indices, out: Any = None) -> Callable[[], NDArray[Any]]:
        result = self._fill(batch, rows, out)
        return lambda: result

    def _fill(self, batch: Batch, rows: Indices, out: NDArray[Any] | None) -> NDArray[Any]:
        reader = self._reader
        shape = rows.shape + reader.shape[1:]
        if out is not None:
            self._check_output(out, shape)
        elif self._has_nulls:
            out = masked.output(batch, shape, self.dtype)
        else:
            out = batch.output(shape, reader.dtype)
        self._count(rows.size)
        if out.size and self._has_nulls:
            records = empty(shape, reader.dtype)
            reader.fill_rows(batch, rows.ravel(), None, records)
            batch.then(partial(masked.copy_masked, records, out))
        elif out.size:
            reader.fill_rows(batch, rows.ravel(), None, np.asarray(out))
        return out

    def _check_output(self, out: NDArray[Any], shape: Shape) -> None:
        check_output(out, shape, self.dtype, "out")
        if self._has_nulls and not isinstance(out, np.ma.MaskedArray):
            raise TypeError(f"{self._label} has nulls, so out must be a numpy.ma.MaskedArray")

    def _read(self, selection: Selection, out: NDArray[Any] | None = None) -> NDArray[Any]:
        if out is not None:
            self._check_output(out, selection.shape)
        batch, boxes = Batch(), selection.boxes
        self._count(len(boxes.corners) * boxes.extent[0])
        read = self._reader.request_boxes(batch, boxes)
        batch.run()
        result = selection.arrange(read)
        if self._has_nulls:
            result = masked.as_masked(result)
        if out is None:
            return result if result.size and result.flags.c_contiguous else result.copy()
        out[...] = result
        return out


class _Lazy:
    def __init__(self, array: Array) -> None:
        self._array = array

    def __getitem__(self, key: Any) -> Array:
        return self._array._sliced(key)


def as_array(values: Any, what: str) -> Array:
    """`values` itself if it is an `Array`, else an `Array` over it, where it lies."""
    if isinstance(values, Array):
        return values
    if _can_be_reopened(values):
        from fastread.api.opening import open  # the one import that points up

        return cast(Array, open(values))
    is_array = hasattr(values, "__array__") or isinstance(values, list | tuple)
    if not is_array or not (array := np.asanyarray(values)).ndim:
        kind = type(values).__name__
        hint = ": use fastread.open" if isinstance(values, str | os.PathLike) else ""
        raise TypeError(f"{what} must be a source or a NumPy array, not {kind}{hint}")
    array = masked.as_records(array) if masked.has_nulls(array) else np.asarray(array)
    return _in_memory(array, array.dtype)


def _in_memory(values: NDArray[Any], dtype: np.dtype[Any]) -> Array:
    """`dtype` restores the byte order, which a pickle of `values` does not keep."""
    array = Array(InMemory(np.asarray(values, dtype)), "an array in memory")
    return array._with_recipe(partial(_in_memory, values, dtype))


def is_instance(value: object, library: str, kind: str) -> bool:
    """Whoever has one of a library's objects has imported it; others need not wait for that."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _can_be_reopened(values: Any) -> bool:
    """Any other h5py.Dataset is loaded, so that it outlives its file's handle all the same."""
    if is_instance(values, "zarr", "Array"):
        return True
    if not (is_instance(values, "h5py", "Dataset") and values.shape):
        return False
    file = values.file
    return file.mode == "r" and file.driver == "sec2" and os.path.exists(file.filename)
