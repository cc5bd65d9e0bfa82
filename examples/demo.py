"""Times random batches from an HDF5 file, a Parquet file and a URL, beside their usual readers."""

import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

import fastread

Indices = NDArray[np.int64]
Read = Callable[[Indices], NDArray[Any]]

BATCH_SIZE = 256
LATENCY_SECONDS = 0.02  # about that of S3
# With its caches, fastread would hold all of so small a sample.
ENGINE = fastread.Engine(cache_bytes=0, disk_cache_bytes=0)


def hdf5_file(path: Path) -> None:
    for name in "embeddings", "gzip_images":
        with fastread.open(path, name, engine=ENGINE) as array, h5py.File(path) as file:
            ways = [partial(way, file[name]) for way in (h5py_loop, h5py_list)]
            compare(f"HDF5 {name}", array, "h5py", ways)


def parquet_file(path: Path) -> None:
    import pyarrow as pa
    import pyarrow.dataset
    import pyarrow.parquet

    parquet = path.with_suffix(".parquet")
    with h5py.File(path) as file:
        column = pa.FixedSizeListArray.from_arrays(file["embeddings"][:].ravel(), 128)
    pyarrow.parquet.write_table(pa.table({"x": column}), parquet, row_group_size=10_000)
    dataset = pyarrow.dataset.dataset(parquet)

    def pyarrow_take(indices: Indices) -> NDArray[Any]:
        return dataset.take(indices)["x"].combine_chunks().flatten().to_numpy().reshape(-1, 128)

    with fastread.open(parquet, "x", engine=ENGINE) as array:
        compare("Parquet embeddings", array, "pyarrow", [pyarrow_take])


def url(path: Path) -> None:
    import fsspec

    with (
        serving(path) as address,
        fastread.open(address, "embeddings", engine=ENGINE) as array,
        fsspec.open(address, cache_type="none") as remote,
        h5py.File(remote) as file,
    ):
        theirs = partial(h5py_loop, file["embeddings"])
        compare("HDF5 at a URL, 20 ms away", array, "h5py on fsspec", [theirs], rounds=1)


def h5py_loop(dataset: h5py.Dataset, indices: Indices) -> NDArray[Any]:
    batch = np.empty((len(indices), *dataset.shape[1:]), dataset.dtype)
    for position in np.argsort(indices).tolist():
        batch[position] = dataset[indices[position]]
    return batch


def h5py_list(dataset: h5py.Dataset, indices: Indices) -> NDArray[Any]:
    rows, positions = np.unique(indices, return_inverse=True)  # h5py wants them sorted and unique
    return np.take(dataset[rows], positions, axis=0)


def compare(what: str, array: fastread.Array, peer: str, ways: list[Read], rounds: int = 9) -> None:
    """The readers take turns on the same random rows. The peer's fastest way counts."""
    generator = np.random.default_rng(1)
    array.take(generator.integers(len(array), size=BATCH_SIZE))  # connects, or builds an index
    seconds: dict[Read, list[float]] = {read: [] for read in (array.take, *ways)}
    for _ in range(rounds):
        indices, batches = generator.integers(len(array), size=BATCH_SIZE), []
        for read, times in seconds.items():
            start = time.perf_counter()
            batches.append(read(indices))
            times.append(time.perf_counter() - start)
            np.testing.assert_array_equal(batches[-1], batches[0], strict=True)
    ours, *others = (1e3 * statistics.median(times) for times in seconds.values())
    theirs = min(others)
    print(f"{what:<28}{ours:>9.2f} ms{theirs:>10.2f} ms{theirs / ours:>8.1f}x  {peer}")


@contextmanager
def serving(path: Path) -> Iterator[str]:
    """A web server on loopback, in a process of its own, that answers ranges late."""
    content = path.read_bytes()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self) -> None:
            time.sleep(LATENCY_SECONDS)
            first, _, last = self.headers.get("Range", "0-").removeprefix("bytes=").partition("-")
            body = memoryview(content)[int(first) : int(last or len(content)) + 1]
            self.send_response(206 if "Range" in self.headers else 200)
            stop = int(first) + len(body)
            self.send_header("Content-Range", f"bytes {first}-{stop - 1}/{len(content)}")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", '"sample"')
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

        def handle_error(self, *_: Any) -> None:
            """fastread hangs up on a reply that a second try has overtaken."""

    with Server(("127.0.0.1", 0), Handler) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{path.name}"
        finally:
            process.kill()


def write_sample(path: Path) -> None:
    generator = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        file["embeddings"] = generator.random((100_000, 128), np.float32)
        images = generator.integers(64, size=(2_000, 64, 64, 3), dtype=np.uint8)
        file.create_dataset("gzip_images", data=images, chunks=(1, 64, 64, 3), compression="gzip")


def main() -> None:
    print(f"{f'{BATCH_SIZE} random rows of':<28}{'fastread':>12}{'usual reader':>13}{'speedup':>9}")
    with tempfile.TemporaryDirectory() as folder:
        write_sample(path := Path(folder, "sample.h5"))
        for show in hdf5_file, parquet_file, url:
            try:
                show(path)
            except ImportError as error:
                print(f"Skipped {show.__name__}: {error}. The extra `all` has what it needs.")
    print("\nAll readers returned the same rows. The files were in the page cache.")
    print("`make bench` also times cold files, other formats and other readers.")


if __name__ == "__main__":
    main()
