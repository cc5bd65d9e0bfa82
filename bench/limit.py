"""The limit: the bare loops of limit.cpp, as contenders."""

import ctypes
import errno
import mmap
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from deflate import _deflate
from numpy.typing import NDArray

from bench import native
from bench.harness import Bench, Contender, Indices, Read
from bench.results import Unavailable
from bench.workloads import DATASET, Workload

_WAITING_THREADS = 64  # for cold preads: as many reads in flight as keep a disk busy
_MOST_RINGS = 4  # as fastread has
_DIRECT_ALIGNMENTS = (512, 4096)  # bytes; the first that the file system accepts is used


class _Job(ctypes.Structure):
    _fields_ = (
        ("chunk_offsets", ctypes.c_void_p),
        ("chunk_sizes", ctypes.c_void_p),
        ("mapping", ctypes.c_void_p),
        ("bounce", ctypes.c_void_p),
        ("slot_bytes", ctypes.c_int64),
        ("alignment", ctypes.c_int64),
        ("chunk_rows", ctypes.c_int64),
        ("row_bytes", ctypes.c_int64),
        ("descriptor", ctypes.c_int64),
        ("threads", ctypes.c_int64),
    )


def contenders(bench: Bench, workload: Workload, *, cold: bool) -> list[Contender]:
    """The loops that could be the fastest on `workload`, whose chunks must hold whole rows."""
    path = workload.hdf5(bench)
    loops = _Loops(bench, workload, path, *_chunk_table(path))
    cores = len(os.sched_getaffinity(0))

    def mapped(name: str, loop: str, threads: int) -> Contender:
        opener = partial(loops.open, loop, threads=threads, mapped=True)
        return Contender(f"limit:{name}", opener, prime=workload.read_every_row)

    if workload.codec:
        return [mapped("libdeflate", "inflate_rows", cores)]
    if cold:
        return [
            *(
                Contender(
                    f"limit:{'direct' if direct else 'uring'} x{rings}",
                    partial(loops.open, "uring_rows", threads=rings, direct=direct),
                )
                for direct in (False, True)
                for rings in sorted({1, min(cores, _MOST_RINGS)})
            ),
            Contender("limit:pread", partial(loops.open, "pread_rows", threads=_WAITING_THREADS)),
        ]
    return [
        mapped("memcpy", "copy_rows", 1),
        mapped("memcpy threads", "copy_rows", cores),
        Contender("limit:pread", partial(loops.open, "pread_rows", threads=cores)),
    ]


def library(bench: Bench) -> ctypes.CDLL:
    ctypes.CDLL(_deflate.__file__, ctypes.RTLD_GLOBAL)
    source = Path(__file__).with_suffix(".cpp")
    return native.library(bench, [source], ["-fopenmp"])


@dataclass(frozen=True)
class _Loops:
    bench: Bench
    workload: Workload
    path: Path
    chunk_offsets: NDArray[np.int64]
    chunk_sizes: NDArray[np.int64]

    @cached_property
    def _library(self) -> ctypes.CDLL:
        return library(self.bench)

    @contextmanager
    def open(
        self, name: str, *, threads: int = 1, mapped: bool = False, direct: bool = False
    ) -> Iterator[Read]:
        loop = getattr(self._library, name)
        loop.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
        workload = self.workload
        job = _Job(
            chunk_offsets=self.chunk_offsets.ctypes.data,
            chunk_sizes=self.chunk_sizes.ctypes.data,
            alignment=1,
            chunk_rows=(workload.chunks or workload.shape)[0],
            row_bytes=workload.row_bytes,
            threads=threads,
        )
        row_shape, dtype = workload.shape[1:], np.dtype(workload.dtype)

        def read(indices: Indices) -> NDArray[Any]:
            out = np.empty((len(indices), *row_shape), dtype)
            if code := loop(ctypes.addressof(job), _address(indices), len(indices), _address(out)):
                refused = code in (errno.EPERM, errno.ENOSYS)  # io_uring, by seccomp or sysctl
                raise (Unavailable if refused else OSError)(f"{name}: {os.strerror(code)}")
            return out

        with ExitStack() as stack:
            job.descriptor = _open(self.path, direct=direct)
            stack.callback(os.close, job.descriptor)
            os.posix_fadvise(job.descriptor, 0, 0, os.POSIX_FADV_RANDOM)
            if mapped:
                mapping = stack.enter_context(mmap.mmap(job.descriptor, 0, prot=mmap.PROT_READ))
                job.mapping = np.frombuffer(mapping, np.uint8).ctypes.data
            if direct:
                job.alignment = _direct_alignment(job.descriptor)
                job.slot_bytes = (job.row_bytes // job.alignment + 2) * job.alignment
                bounce = mmap.mmap(-1, workload.batch_size * job.slot_bytes, mmap.MAP_PRIVATE)
                job.bounce = _address(stack.enter_context(bounce))
            yield read


def _address(buffer: Any) -> int:
    """Quicker than `ndarray.ctypes`, which would cost a warm batch a few percent."""
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def _chunk_table(path: Path) -> NDArray[np.int64]:
    """Offsets and sizes in the order of the rows; contiguous data is one chunk."""
    with h5py.File(path) as file:
        dataset = file[DATASET]
        if dataset.chunks:
            chunks: list[Any] = []
            dataset.id.chunk_iter(chunks.append)
            table = [(chunk.byte_offset, chunk.size) for chunk in sorted(chunks)]
        else:
            table = [(dataset.id.get_offset(), dataset.nbytes)]
    return np.array(table, np.int64).T.copy()


def _open(path: Path, *, direct: bool) -> int:
    try:
        return os.open(path, os.O_RDONLY | (os.O_DIRECT if direct else 0))
    except OSError as error:
        if error.errno == errno.EINVAL:
            raise Unavailable("the file system refuses O_DIRECT") from error
        raise


def _direct_alignment(descriptor: int) -> int:
    for alignment in _DIRECT_ALIGNMENTS:
        with suppress(OSError), mmap.mmap(-1, alignment) as block:
            os.preadv(descriptor, [block], alignment)
            return alignment
    raise Unavailable("the file system refuses O_DIRECT")
