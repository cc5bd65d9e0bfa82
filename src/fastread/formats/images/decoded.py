"""Images decoded into rows of one shape."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from fastread._errors import CorruptDataError, DataWarning
from fastread.formats.images import pixels
from fastread.readers.batch import Batch, Indices, empty
from fastread.readers.boxes import rows_in
from fastread.readers.reader import WholeRowReader
from fastread.readers.whole_files import WholeFiles
from fastread.runtime.engine import default_engine
from fastread.runtime.threads import parallel_map
from fastread.runtime.transforms import takes_rng
from fastread.runtime.warn import warn


class Decoded(WholeRowReader):
    """Needs `size` or `transform`. `place` gives the metadata's line for a row, for messages.

    Columns with one `pairing` give the images of a row the same `rng`, so that they stay aligned.
    """

    def __init__(
        self,
        files: WholeFiles,
        size: tuple[int, int] | None,
        mode: str | None,
        upright: bool,
        transform: Callable[..., Any] | None,
        place: Callable[[int], str] | None,
        pairing: object,
    ) -> None:
        self.bases = (files,)
        self._files, self._size, self._mode, self._place = files, size, mode, place
        self._transform, self._upright, self._pairing = transform, upright, pairing
        self._wiped_out: list[int] = []
        self._has_warned = False
        self._wants_rng = transform is not None and takes_rng(transform)
        if transform is None and size and mode:
            example = np.empty((*size, Image.getmodebands(mode)), np.uint8)
        else:
            example = self._first_result()
        super().__init__((files.length, *example.shape), example.dtype)

    def fill_rows(
        self, batch: Batch, starts: Indices, lengths: Indices | None, out: NDArray[Any]
    ) -> None:
        rows = rows_in(starts, lengths)
        out = out.reshape(len(rows), *self.shape[1:])
        encoded = self._files.read(batch, rows, empty)
        seeds = self._seeds(batch, rows)
        numbers = rows.tolist()

        def fill(position: int) -> None:
            start = time.perf_counter()
            row, data = numbers[position], encoded()[position].tobytes()
            if self._transform is None and self._mode:
                pixels.fit(self._decode(row, data, self._size), out[position])
            else:
                result = self._transformed(row, data, seeds[position])
                self._check_like_the_first(row, result)
                out[position] = result
            self._files.counters.add_decoded(1, time.perf_counter() - start)

        threads = (self._files.engine or default_engine()).threads
        batch.then(partial(parallel_map, fill, range(len(rows)), threads))
        batch.then(self._warn_of_lost_values)

    def _seeds(self, batch: Batch, rows: Indices) -> list[int]:
        """One for each image, so that the order in which threads get to them changes nothing."""
        if not self._wants_rng:
            return [0] * len(rows)
        # One generator for the batch, or two joined folders would draw the same seeds.
        generator = batch.once(Decoded, batch.rng or np.random.default_rng)
        key = (self._pairing, rows.tobytes()) if self._pairing else object()
        return batch.once(key, lambda: list(generator.integers(2**63, size=len(rows))))

    def _warn_of_lost_values(self) -> None:
        if self._wiped_out and not self._has_warned:
            self._has_warned = True
            warn(
                f"{self._files.paths[self._wiped_out[0]]}: mode={self._mode!r} has eight bits, "
                "which keep next to nothing of its values; mode=None gives them as stored",
                DataWarning,
            )

    def _decode(self, row: int, data: bytes, at_least: tuple[int, int] | None) -> Image.Image:
        try:
            image = pixels.decode(data, self._mode, self._upright, at_least)
            if self._mode is None:
                return image
            if not self._wiped_out and pixels.loses_values(image):
                self._wiped_out.append(row)
            return pixels.converted(image, self._mode)
        except MemoryError:
            raise
        except pixels.TooDeep as error:
            raise ValueError(f"{self._files.paths[row]}: {error}") from None
        except Exception as error:  # Pillow's decoders raise many kinds
            cause = str(error)
            if isinstance(error, UnidentifiedImageError):
                cause = "not in a format that Pillow reads" if data else "the file is empty"
            listed = f" (listed in {self._place(row)})" if self._place else ""
            message = f"can't decode the image{listed}: {cause}"
            raise CorruptDataError(message, self._files.paths[row]) from error

    def _transformed(self, row: int, data: bytes, seed: int) -> NDArray[Any]:
        image = self._decode(row, data, None)
        if self._transform is None:
            assert self._size
            return pixels.fit_nearest(image, self._size)
        options = {"rng": np.random.default_rng(seed)} if self._wants_rng else {}
        try:
            return pixels.as_pixels(self._transform(image, **options))
        except Exception as error:
            error.add_note(f"while transforming {self._files.paths[row]}")
            raise

    def _first_result(self) -> NDArray[Any]:
        batch = Batch(internal=True)
        encoded = self._files.request(batch, np.zeros(1, np.int64))
        batch.run()
        result = self._transformed(0, encoded()[0].tobytes(), seed=0)
        # Height and width come last in a tensor, and before the channels in an image.
        if self._size and self._size not in (result.shape[-2:], result.shape[-3:-1]):
            raise ValueError(
                f"{self._files.paths[0]}: transform gave shape {result.shape}, but size is "
                f"{self._size}; a transform replaces the scaling and cropping"
            )
        return result

    def _check_like_the_first(self, row: int, result: NDArray[Any]) -> None:
        if (result.shape, result.dtype) != (self.shape[1:], self.dtype):
            option = "transform" if self._transform else "mode=None"
            raise ValueError(
                f"{self._files.paths[row]}: {option} gave shape {result.shape} and dtype "
                f"{result.dtype}, but {self.shape[1:]} and {self.dtype} for "
                f"{self._files.paths[0]}; it must give the same for every image"
            )
