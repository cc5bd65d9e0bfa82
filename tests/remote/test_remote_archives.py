import io
import tarfile
import zipfile

import numpy as np
import pytest

import fastread

FILES = [np.random.default_rng(number).bytes(9000) for number in range(500)]


def write_tar(path):
    with tarfile.open(path, "w") as tar:
        for number, data in enumerate(FILES):
            member = tarfile.TarInfo(f"{number:03}.jpg")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        for number, data in enumerate(FILES):
            archive.writestr(f"{number:03}.jpg", data)


@pytest.mark.parametrize(
    ("write", "opener", "column"),
    [(write_tar, fastread.open, "jpg"), (write_zip, fastread.open_images, "image")],
)
def test_opening_costs_few_requests_and_a_member_one(web, write, opener, column):
    write("archive")
    engine, requests = fastread.Engine(disk_cache_bytes=0), web.server.requests
    opener(f"{web.url}/archive")
    assert len(requests) <= 12
    requests.clear()
    files = opener(f"{web.url}/archive", engine=engine)[column]
    assert len(requests) <= 3
    requests.clear()
    assert list(map(bytes, files[[490, 200]])) == [FILES[490], FILES[200]]
    assert len(requests) == 2
