"""The exceptions and warnings that Python has no fitting class for."""

from typing import Any


class CorruptDataError(OSError):
    """A file does not hold what its own metadata promises.

    Attributes
    ----------
    path : str
        The file.
    dataset : str or None
        The array within it, where the format has names.
    offset : int or None
        The byte of the file at which the damaged piece starts, where that is known.
    """

    # `path` has a default because torch rebuilds a worker's exception from its message alone.
    def __init__(
        self, cause: str, path: str = "", dataset: str | None = None, offset: int | None = None
    ) -> None:
        place = [path]
        if dataset:
            place.append(f"dataset {dataset!r}")
        if offset is not None:
            place.append(f"byte offset {offset}")
        super().__init__(f"{', '.join(place)}: {cause}" if path else cause)
        self._cause = cause
        self.path, self.dataset, self.offset = path, dataset or None, offset

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._cause, self.path, self.dataset, self.offset)


class ReadTimeout(TimeoutError):
    """A batch was not ready in the time allowed."""


class FallbackWarning(UserWarning):
    """Data is read through another library, such as h5py: rightly, but at that library's speed."""


class StallWarning(UserWarning):
    """A loader has been waiting unusually long for a batch."""


class DataWarning(UserWarning):
    """The bytes are right, but they may not be the data that was meant."""
