"""Fills a folder with inputs for fuzz_jpeg.cpp: JPEGs of many kinds, each with its options."""

import io
import itertools
import sys
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image


def main(folder: Path) -> None:
    random = np.random.default_rng(0)
    kinds = itertools.product(["RGB", "L", "CMYK"], range(3), [False, True], [0, 2])
    for number, (mode, subsampling, progressive, restarts) in enumerate(kinds):
        coarse = Image.fromarray(random.integers(256, size=(4, 4, 3), dtype=np.uint8))
        exif, stream = Image.Exif(), io.BytesIO()
        exif[ExifTags.Base.Orientation] = 1 + number % 8
        coarse.resize(random.integers(1, 90, 2).tolist()).convert(mode).save(
            stream,
            "JPEG",
            subsampling=subsampling,
            progressive=progressive,
            restart_marker_blocks=restarts,
            exif=exif,
        )
        (folder / str(number)).write_bytes(stream.getvalue() + random.bytes(8))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
