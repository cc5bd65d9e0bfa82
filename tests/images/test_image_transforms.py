import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from PIL import ImageOps

import fastread
from fastread import Engine, Loader, open_images

COUNT = 24


@pytest.fixture(autouse=True)
def images(folder):
    folder.add(*(f"{number % 2}/{number:02}.png" for number in range(COUNT)))


def level(image):
    return image.getpixel((0, 0))[0]


def jitter(image, rng):
    return np.array([level(image), rng.random()])


@pytest.mark.parametrize(
    ("transform", "size", "shape", "dtype"),
    [
        (lambda image: image.resize((5, 3)), (3, 5), (3, 5, 3), np.uint8),
        (ImageOps.grayscale, None, (8, 12, 1), np.uint8),
        (lambda image: np.asarray(image, np.float32).transpose(2, 0, 1), (8, 12), (3, 8, 12), "f4"),
        (lambda image: (image, ImageOps.mirror(image)), None, (2, 8, 12, 3), np.uint8),
    ],
)
def test_the_transforms_result_gives_the_rows_shape(folder, transform, size, shape, dtype):
    column = open_images(folder, size=size, transform=transform)["image"]
    assert (column.shape, column.dtype) == ((COUNT, *shape), dtype)
    batch = column.take([3, 1])
    assert (batch[0] == 6).all()
    assert (batch[1] == 2).all()
    assert column.stats().rows == 2


def test_a_transform_gets_the_whole_jpeg_not_a_draft(folder, noise):
    path = folder.save("large/a.jpg", noise(64, 96))
    table = open_images(path.parent, size=(2, 2), transform=lambda image: np.diag(image.size))
    assert table[0]["image"].tolist() == [[96, 0], [0, 64]]


def test_a_result_of_the_wrong_kind_or_shape_names_its_file(folder):
    with pytest.raises(
        TypeError, match="must return a Pillow image, an array or a tensor, not dict"
    ):
        open_images(folder, transform=lambda image: {"image": image})
    with pytest.raises(ValueError, match=r"00\.png: .* \(8, 12, 3\), but size is \(4, 4\)"):
        open_images(folder, size=(4, 4), transform=ImageOps.mirror)
    table = open_images(folder, transform=lambda image: np.zeros(1 + level(image)))
    with pytest.raises(ValueError, match=r"02\.png: transform gave shape \(3,\).*\(1,\)"):
        table.take([0, 1, 2])


def test_the_transforms_own_error_keeps_its_type_and_names_the_file(folder):
    table = open_images(folder, transform=lambda image: np.array(1 / (level(image) - 4)))
    with pytest.raises(ZeroDivisionError) as caught:
        table.take(range(COUNT))
    assert caught.value.__notes__ == [f"while transforming {folder.path}/0/04.png"]


def test_augmentation_follows_the_loaders_seed_whatever_the_threads(folder):
    def epochs(threads, seed):
        table = open_images(folder, transform=jitter, engine=Engine(threads))
        loader = Loader(fastread.concat([table, table]), 8, seed=seed)
        return np.concatenate([batch["image"] for _ in range(2) for batch in loader])

    drawn = epochs(1, seed=0)
    np.testing.assert_array_equal(epochs(5, seed=0), drawn)
    assert len({*drawn[:, 1], *epochs(1, seed=1)[:, 1]}) == 2 * len(drawn)


def test_a_resumed_loader_augments_the_same(folder):
    table = open_images(folder, transform=jitter)
    loader, resumed = Loader(table, 4, seed=3), Loader(table, 4, seed=3)
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    np.testing.assert_array_equal(next(iter(resumed))["image"], next(batches)["image"])


def test_without_a_loader_each_take_draws_afresh(folder):
    column = open_images(folder, transform=jitter)["image"]
    assert len({*column.take([0, 0])[:, 1], *column.take([0, 0])[:, 1]}) == 4


def test_the_engines_threads_decode_at_once_and_no_more(folder):
    together, threads = threading.Barrier(3, timeout=30), set()

    def meet(image):
        if threading.current_thread() is not threading.main_thread():
            threads.add(threading.get_ident())
            together.wait()
        return image

    table = open_images(folder, transform=meet, engine=Engine(3))
    assert sum(len(batch["image"]) for batch in Loader(table, 6, prefetch=4)) == COUNT
    assert len(threads) == 3


def test_a_transform_may_read_images_itself(folder):
    engine = Engine(1)
    plain = open_images(folder, size=(1, 1), engine=engine)["image"]
    mixed = open_images(folder, transform=lambda _: plain.take([1, 2]).sum(), engine=engine)
    assert mixed.take([0, 1])["image"].tolist() == [18, 18]


def test_ctrl_c_stops_the_batch_and_nothing_writes_afterwards(folder):
    calls = []

    def slow(image):
        calls.append(level(image))
        if len(calls) == 2:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.5)
        return np.ones(1)

    column = open_images(folder, transform=slow, engine=Engine(1))["image"]
    out = np.zeros((COUNT, 1))
    with pytest.raises(KeyboardInterrupt):
        column.take(range(COUNT), out=out)
    assert out.sum() == len(calls) - 1 < COUNT
    assert column.take([0, 1]).sum() == 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_decodes_on_threads_of_its_own(folder):
    column = open_images(folder, size=(2, 2))["image"]
    expected = column.take(range(COUNT))
    if (child := os.fork()) == 0:
        signal.alarm(30)
        try:
            os._exit(int(not np.array_equal(column.take(range(COUNT)), expected)))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_exit_does_not_wait_for_a_stuck_transform(folder):
    script = """
import sys, threading, fastread
stuck = threading.Event()
def stick(image):
    if threading.current_thread() is not threading.main_thread():
        stuck.set()
        threading.Event().wait()
    return image
pending = fastread.open_images(sys.argv[1], transform=stick).submit(range(8))
stuck.wait()
"""
    run = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, timeout=60)
    assert (run.returncode, run.stderr) == (0, b"")


@pytest.mark.parametrize("workers", [0, 2])
def test_torch_modules_as_transforms_in_a_data_loader(folder, workers):
    torch = pytest.importorskip("torch")

    class ToTensor(torch.nn.Module):
        def forward(self, image):
            return torch.from_numpy(np.array(image)).permute(2, 0, 1).float() / 255

    dataset = fastread.torch.Dataset(open_images(folder, transform=ToTensor()))
    batches = list(torch.utils.data.DataLoader(dataset, batch_size=12, num_workers=workers))
    assert batches[1]["image"].shape == (12, 3, 8, 12)
    assert torch.equal(batches[1]["image"][:, 0, 0, 0], torch.arange(1, COUNT, 2) / 255)
    assert batches[1]["label"].tolist() == [1] * 12
