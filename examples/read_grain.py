"""Lets Grain shuffle and batch the indices, and fastread read each batch in one `take`.

Grain asks a source for one row at a time, so the source goes into `map`, after `batch`.

    python examples/read_grain.py
"""

import tempfile
from pathlib import Path

import grain
import numpy as np

import fastread

with tempfile.TemporaryDirectory() as folder:
    np.save(Path(folder, "rows.npy"), np.arange(1000).repeat(16).reshape(-1, 16))
    with fastread.open(Path(folder, "rows.npy")) as source:
        batches = grain.MapDataset.range(len(source)).shuffle(seed=0).batch(100).map(source.take)
        reading = grain.ReadOptions(num_threads=2, prefetch_buffer_size=2)  # these count batches
        firsts = [batch[:, 0] for batch in batches.to_iter_dataset(reading)]
        print(f"{len(firsts)} batches, {len(np.unique(firsts))} distinct rows")
