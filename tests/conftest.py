import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import fastread

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell makes its background jobs ignore SIGINT, and the tests of Ctrl-C need it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    help = "run only the tests that the last run did not pass, such as those that it skipped"
    parser.addoption("--not-passed", action="store_true", help=help)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--not-passed"):
        passed = set(config.cache.get("fastread/passed", []))
        items[:] = [item for item in items if item.nodeid not in passed]


def pytest_terminal_summary(terminalreporter, config):
    if hasattr(config, "cache"):
        passed = terminalreporter.stats.get("passed", [])
        config.cache.set("fastread/passed", [report.nodeid for report in passed])


@pytest.fixture(params=["auto", "uring", "pread", "mmap"], scope="session")
def io(request):
    """Each I/O path in turn. Skips visibly where the kernel refuses io_uring."""
    try:
        fastread.Engine(io=request.param)
    except OSError as error:
        pytest.skip(str(error))
    return request.param


@pytest.fixture(scope="session")
def corpus():
    """Other people's files, kept in a folder beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "corpus"
    if not folder.is_dir():
        pytest.skip("no corpus of other people's files beside the checkout")
    return folder


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Keeps each test out of the user's cache folder."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FASTREAD_CACHE_DIR", str(folder))
    return folder
