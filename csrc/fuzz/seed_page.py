"""Fills a folder with inputs for fuzz_page.cpp: pages and footers as pyarrow writes them."""

import io
import itertools
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CODECS = "none", "snappy", "gzip", "zstd", "lz4"


def main(folder: Path) -> None:
    random = np.random.default_rng(0)
    numbers, nulls = random.integers(50, size=300), random.random(300) < 0.2
    # Each with the bytes of a value, whether it is a list, and its highest definition level.
    columns = [
        (pa.array(numbers), 8, 0, 1),
        (pa.array(numbers.astype("f4"), mask=nulls), 4, 0, 1),
        (pa.array(numbers < 25, mask=nulls), 1, 0, 1),
        (pa.array([f"word {n}" * n * 2 for n in numbers], mask=nulls), 0, 0, 1),
        (pa.array([random.bytes(900) for _ in range(4)]), 0, 0, 1),
        (pa.array([[None, *range(n % 5)][n % 2 :] for n in numbers]), 8, 1, 3),
    ]
    names = (folder / str(number) for number in itertools.count())
    for (values, *format), codec, version, dictionary in itertools.product(
        columns, CODECS, ("1.0", "2.0"), (False, True)
    ):
        pq.write_table(
            pa.table({"x": values}),
            file := io.BytesIO(),
            compression=codec,
            data_page_version=version,
            use_dictionary=dictionary,
            use_byte_stream_split=values.type == pa.float32(),
        )
        data, metadata = file.getvalue(), pq.read_metadata(file)
        chunk = metadata.row_group(0).column(0)
        for offset in {4, chunk.data_page_offset}:
            page = data[offset : 4 + chunk.total_compressed_size]
            next(names).write_bytes(bytes([CODECS.index(codec), *format, 6]) + page)
    next(names).write_bytes(bytes([0, 1, 0, 0, 0]) + data[-8 - metadata.serialized_size :])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
