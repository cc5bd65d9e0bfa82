"""Every module here is a suite, found by its name.

A suite has a docstring, whose first line `--list` shows, and `CASES`: a dict from a case's name to
a function that takes a `Bench` and returns a `Result`. It imports its peers only inside those
functions, so that a missing one is skipped.

    def cold_rows(bench: Bench) -> Result:
        rows = bench.size(1_000_000, quick=1_000)
        path = bench.file("rows.npy", lambda path: np.save(path, np.ones((rows, 64))))

        @contextmanager
        def ours() -> Iterator[Read]:
            with fastread.open(path) as array:
                yield array.take

        @contextmanager
        def mapped() -> Iterator[Read]:
            yield np.load(path, mmap_mode="r").__getitem__

        contenders = [Contender("fastread", ours), Contender("memmap", mapped)]
        result = bench.race_cold(contenders, random_rows(rows, 256), [path])
        result.expect_speedup("memmap", 4)
        return result

    CASES = {"cold/rows": cold_rows}
"""

import importlib
import pkgutil
from types import ModuleType


def names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
