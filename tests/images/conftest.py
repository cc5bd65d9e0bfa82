import numpy as np
import pytest
from PIL import Image


class Folder:
    """A folder of images, each of a grey level of its own, by which it is recognised."""

    def __init__(self, path):
        self.path = path
        self._names = {}

    def __fspath__(self):
        return str(self.path)

    def add(self, *names):
        for name in names:
            path = self.save(name, Image.new("RGB", (12, 8), (len(self._names),) * 3), format="PNG")
            self._names[path.read_bytes()] = name
        return self

    def save(self, name, image, **options):
        path = self.write(name, b"")
        image.save(path, **options)
        return path

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def names_in(self, table):
        return [self._names[row.tobytes()] for row in table["image"][:]]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "pictures")


@pytest.fixture
def noise():
    """Makes seeded RGB images of noise, in which any misplaced pixel shows."""
    generator = np.random.default_rng(0)
    return lambda height, width: Image.fromarray(
        generator.integers(256, size=(height, width, 3), dtype=np.uint8)
    )
