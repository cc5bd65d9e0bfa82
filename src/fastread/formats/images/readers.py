"""Images decoded into rows of one shape: JPEGs by the core, and all else by Pillow."""

import time
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from fastread import _core
from fastread._errors import CorruptDataError, DataWarning
from fastread.formats.images import pixels
from fastread.formats.images.options import CHANNELS_OF_MODE, ImageOptions
from fastread.readers.batch import Batch, Indices
from fastread.readers.boxes import offsets_of
from fastread.readers.ragged import Ragged
from fastread.readers.reader import Reader, Storage, WholeRowReader
from fastread.runtime.engine import default_engine
from fastread.runtime.threads import check_cancelled, parallel_map
from fastread.runtime.transforms import takes_rng
from fastread.runtime.warn import warn

_NO_LIBJPEG = (
    "libjpeg-turbo's headers were missing when fastread was built: install "
    "libjpeg62-turbo-dev (Debian), libjpeg-turbo8-dev (Ubuntu) or libjpeg-turbo-devel (Fedora), "
    "and then fastread again"
)
_CANCEL_CHECK_SECONDS = 0.02
_BYTE = np.dtype(np.uint8)

#: A position in the batch, and why its image is damaged, or "" if Pillow is to try it.
Undecoded = tuple[int, str]


class Encoded(Reader[Ragged]):
    """Each row's bytes, end to end. `remark` says more of a row, for messages."""

    def __init__(
        self, base: Reader[Any], label: str, remark: Callable[[int], str] | None = None
    ) -> None:
        self.bases = (base,)
        self.length = base.length
        self._label, self._remark = label, remark

    def request(self, batch: Batch, rows: Indices) -> Callable[[], Ragged]:
        read = self.bases[0].request(batch.without_allocator(), rows)
        return batch.result_of(lambda: self._joined(read(), rows))

    def file_of(self, row: int) -> str:
        return super().file_of(row) or self._label

    def describe(self, row: int) -> str:
        remark = self._remark and self._remark(row)
        return f"the image in row {row}" + (f" ({remark})" if remark else "")

    def _joined(self, values: Ragged | NDArray[Any], rows: Indices) -> Ragged:
        if isinstance(values, Ragged) and not isinstance(values.values, Ragged):
            return Ragged(np.ascontiguousarray(values.values), values.offsets)
        if isinstance(values, np.ndarray) and not values.dtype.hasobject:  # padded to one width
            flat = values.reshape(-1).view(_BYTE)
            return Ragged(flat, np.arange(len(rows) + 1) * (len(flat) // len(rows)))
        files = list(map(self._bytes_in, values, rows.tolist()))
        return Ragged(np.concatenate(files), offsets_of(np.array(list(map(len, files)), np.int64)))

    def _bytes_in(self, value: Any, row: int) -> NDArray[np.uint8]:
        if isinstance(value, dict) and "bytes" in value:
            value = value["bytes"]
        elif isinstance(value, Ragged) and len(value) == 1:  # a TFRecord's list of one string
            value = value[0]
        if value is None or isinstance(value, bytes | bytearray | memoryview):
            return np.frombuffer(value or b"", _BYTE)
        if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.itemsize == 1:
            return value.view(_BYTE)
        raise TypeError(
            f"{self.file_of(row)}: row {row} must hold one image's bytes, not {value!r:.80}"
        )


class _Decoded(WholeRowReader, Storage):
    """Columns with one `pairing` draw the same chance for a row, so that they stay aligned."""

    fallback_library = "Pillow"
    #: The option that decides a row's shape and dtype, for messages.
    _shaped_by: str

    def __init__(
        self, encoded: Encoded, mode: str | None, upright: bool, is_random: bool, pairing: object
    ) -> None:
        Storage.__init__(self, next((s.engine for s in encoded.storages() if s.engine), None))
        self.bases = (encoded,)
        self._encoded, self._mode, self._upright = encoded, mode, upright
        self._is_random, self._pairing = is_random, pairing
        self._loss: str | None = None  # the first that decoding has caused
        self._has_warned = False
        example = self._example()
        WholeRowReader.__init__(self, (encoded.length, *example.shape), example.dtype)

    @abstractmethod
    def _with_pillow(self, row: int, data: bytes, seed: int) -> NDArray[Any]:
        """One row of the batch."""

    def _with_core(
        self, files: Ragged, seeds: Indices, out: NDArray[Any], account: tuple[Any, _core.Counters]
    ) -> list[Undecoded]:
        """Fills the rows that it can."""
        return [(position, "") for position in range(len(files))]

    def fill(self, batch: Batch, rows: Indices, out: NDArray[Any]) -> None:
        out = out.reshape(len(rows), *self.shape[1:])
        files = self._encoded.request(batch, rows)
        seeds = self._seeds(batch, rows)
        _, counters = account = batch.account(self.engine, self.counters)

        def fall_back(undecoded: Undecoded) -> None:
            start, (position, damage) = time.perf_counter(), undecoded
            row = int(rows[position])
            if damage:
                raise self._corrupt(row, damage)
            result = self._with_pillow(row, files()[position].tobytes(), int(seeds[position]))
            self._check_like_the_first(row, result)
            out[position] = result
            counters.add_decoded(1, time.perf_counter() - start)

        def decode() -> None:
            if rest := self._with_core(files(), seeds, out, account):
                parallel_map(fall_back, rest, (self.engine or default_engine()).threads)
                self._warn_of_lost_values()

        batch.then(decode)

    def preload(self) -> None:
        """The source's own storage does it all."""

    def close(self) -> None:
        """Likewise."""

    def _seeds(self, batch: Batch, rows: Indices) -> Indices:
        """One for each image, so that the order in which threads get to them changes nothing."""
        if not self._is_random:
            return np.zeros(len(rows), np.int64)
        # One generator for the batch, or two joined folders would draw the same seeds.
        generator = batch.once(_Decoded, batch.rng or np.random.default_rng)

        def draw() -> Indices:
            return generator.integers(2**63, size=len(rows))

        return batch.once((self._pairing, rows.tobytes()), draw) if self._pairing else draw()

    def _example(self) -> NDArray[Any]:
        if not self._encoded.length:
            raise ValueError(f"{self._shaped_by} needs a first image to learn the shape")
        batch = Batch(internal=True)
        files = self._encoded.request(batch, np.zeros(1, np.int64))
        batch.run()
        return self._with_pillow(0, files()[0].tobytes(), seed=0)

    def _image(self, row: int, data: bytes, **keywords: Any) -> Image.Image:
        try:
            image = pixels.decode(data, self._mode, self._upright, **keywords)
            if loss := not self._loss and self._loss_in(row, data, image):
                self._loss = f"{self._encoded.file_of(row)}: {loss}"
            return pixels.converted(image, self._mode) if self._mode else image
        except MemoryError:
            raise
        except pixels.TooDeep as error:
            raise ValueError(f"{self._encoded.file_of(row)}: {error}") from None
        except UnidentifiedImageError as error:
            cause = "not in a format that Pillow reads" if data else "it is empty"
            raise self._corrupt(row, cause) from error
        except Exception as error:  # Pillow's decoders raise many kinds
            raise self._corrupt(row, str(error)) from error

    def _corrupt(self, row: int, cause: str) -> CorruptDataError:
        message = f"can't decode {self._encoded.describe(row)}: {cause}"
        return CorruptDataError(message, self._encoded.file_of(row))

    def _check_like_the_first(self, row: int, result: NDArray[Any]) -> None:
        if (result.shape, result.dtype) != (self.shape[1:], self.dtype):
            raise ValueError(
                f"{self._encoded.file_of(row)}: {self._shaped_by} gave shape {result.shape} and "
                f"dtype {result.dtype} in row {row}, but {self.shape[1:]} and {self.dtype} for "
                f"{self._encoded.file_of(0)}; it must give the same for every image"
            )

    def _warn_of_lost_values(self) -> None:
        if self._loss and not self._has_warned:
            self._has_warned = True
            warn(self._loss, DataWarning)

    def _loss_in(self, row: int, data: bytes, image: Image.Image) -> str | None:
        if pixels.is_tiff_stack(image, data):
            return (
                f"{self._encoded.describe(row)} is a TIFF stack, of which only the first page is "
                "read; save each stack with numpy.save(path, tifffile.imread(stack))"
            )
        if self._mode and pixels.loses_values(image):
            return (
                f"mode={self._mode!r} has eight bits, which keep next to nothing of "
                f"{self._encoded.describe(row)}; mode=None gives it as stored"
            )
        return None


class Resized(_Decoded):
    """Pillow itself refuses only twice its limit of pixels. With `strict`, the limit holds."""

    _shaped_by = "mode=None"

    def __init__(self, encoded: Encoded, options: ImageOptions, *, strict: bool = False) -> None:
        self._options, self._strict = options, strict
        self.fallback_reason = None if _core.DECODES_JPEG else _NO_LIBJPEG
        super().__init__(encoded, options.mode, options.upright, options.is_random, None)

    def _example(self) -> NDArray[Any]:
        options = self._options
        if options.mode is None:
            return super()._example()
        dtype = np.uint8 if options.levels is None else np.float32
        row = np.broadcast_to(dtype(0), (*options.size, CHANNELS_OF_MODE[options.mode]))
        return row.transpose(2, 0, 1) if options.channels_first else row

    def _with_core(
        self, files: Ragged, seeds: Indices, out: NDArray[Any], account: tuple[Any, _core.Counters]
    ) -> list[Undecoded]:
        submission, max_pixels = _core.Submission(), int(Image.MAX_IMAGE_PIXELS or 2**63)
        jpegs = _core.Jpegs(self._options, max_pixels, files.values, files.offsets, seeds, out)
        submission.add(jpegs, *account)
        submission.start()
        try:
            while not submission.wait(_CANCEL_CHECK_SECONDS):
                check_cancelled()
        except BaseException:
            submission.abandon()
            submission.wait(None)  # for the images in hand: `out` may be the user's
            raise
        submission.raise_failure()
        return jpegs.undecoded()

    def _with_pillow(self, row: int, data: bytes, seed: int) -> NDArray[Any]:
        # A random box is drawn in the full picture's pixels.
        at_least = None if self._options.crop == "random" else self._options.size
        image = self._image(row, data, at_least=at_least, strict=self._strict)
        return pixels.as_row(image, self._options, seed)


class Transformed(_Decoded):
    """With a `size`, the results of `transform` must have it."""

    _shaped_by = "transform"

    def __init__(
        self,
        encoded: Encoded,
        transform: Callable[..., Any],
        size: tuple[int, int] | None,
        mode: str | None,
        upright: bool,
        pairing: object,
    ) -> None:
        self._transform = transform
        super().__init__(encoded, mode, upright, takes_rng(transform), pairing)
        shape = self.shape[1:]
        # Height and width come last in a tensor, and before the channels in an image.
        if size and size not in (shape[-2:], shape[-3:-1]):
            raise ValueError(
                f"{encoded.file_of(0)}: transform gave shape {shape}, but size is {size}; "
                "a transform replaces the scaling and cropping"
            )

    def _with_pillow(self, row: int, data: bytes, seed: int) -> NDArray[Any]:
        image = self._image(row, data)
        keywords = {"rng": np.random.default_rng(seed)} if self._is_random else {}
        try:
            return pixels.as_pixels(self._transform(image, **keywords))
        except Exception as error:
            error.add_note(f"while transforming {self._encoded.file_of(row)}")
            raise
