"""io="auto" beside each forced I/O path, on every workload and in every state of the page cache.

warm     the file is in the page cache
half     every other 2 MiB of it is
cold     none of it is
warming  it starts cold, and each turn reads a part of it about four times over; the mean counts
"""

from collections.abc import Callable
from functools import partial

from bench import page_cache, peers
from bench.harness import Bench, Contender, random_rows
from bench.results import Result
from bench.workloads import COLD_SHARE, WORKLOADS, Workload

_TOLERANCE = 1.1  # auto may take this much of the best path's time
_SECONDS = 0.7  # for each contender: there are 32 cases
_WARMING_BYTES = 64 << 20  # the part that warms up: a whole file would take minutes
_WARMING_PASSES = 4  # random draws have then touched 98% of it


def _warm(bench: Bench, workload: Workload, contenders: list[Contender]) -> Result:
    return bench.race_warm(contenders, workload.draw(), [workload.hdf5(bench)], seconds=_SECONDS)


def _evicted(
    bench: Bench, workload: Workload, contenders: list[Contender], *, half: bool = False
) -> Result:
    path = workload.hdf5(bench)
    return bench.race_cold(
        contenders,
        workload.draw(),
        [path],
        seconds=_SECONDS,
        cold_bytes=COLD_SHARE * path.stat().st_size,
        reset=page_cache.load_half if half else page_cache.evict,
    )


def _warming(bench: Bench, workload: Workload, contenders: list[Contender]) -> Result:
    rows = min(workload.rows, max(_WARMING_BYTES // workload.row_bytes, 4 * workload.batch_size))
    rows_a_read = workload.chunks[0] if workload.codec and workload.chunks else 1
    batches_a_pass = max(1, rows // (rows_a_read * workload.batch_size))
    result = bench.race_cold(
        contenders,
        random_rows(rows, workload.batch_size),
        [workload.hdf5(bench)],
        seconds=2 * _SECONDS,
        batches=_WARMING_PASSES * bench.size(batches_a_pass, quick=1),
    )
    result.statistic = "mean"
    return result


_STATES: dict[str, Callable[[Bench, Workload, list[Contender]], Result]] = {
    "warm": _warm,
    "half": partial(_evicted, half=True),
    "cold": _evicted,
    "warming": _warming,
}


def auto_against_forced(state: str, name: str, bench: Bench) -> Result:
    workload = WORKLOADS[name].sized(bench)
    contenders = peers.with_fastread(bench, workload)
    contenders += [peers.with_forced_path(bench, workload, io) for io in ("uring", "pread", "mmap")]
    result = _STATES[state](bench, workload, contenders)
    result.expect_speedup("forced", 1 / _TOLERANCE, "goal")
    return result


CASES = {
    f"{state}/{name}": partial(auto_against_forced, state, name)
    for name in WORKLOADS
    if name not in ("gzsmall", "gzlarge")  # gzrow stands for them
    for state in _STATES
}
