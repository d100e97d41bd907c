"""Fixtures that tests of several packages share."""

import secrets
import shutil

import pytest

from app import runtime
from tests.processes import RedisServer, Shortlist

runtime.cache_compiled_kernels()


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    """A Redis that tests share, each under its own namespace."""
    server = RedisServer(tmp_path_factory.mktemp("redis")).start()
    yield server.url
    server.kill()


@pytest.fixture
def own_redis(tmp_path_factory):
    """A Redis that the test may stop, freeze or empty."""
    server = RedisServer(tmp_path_factory.mktemp("redis")).start()
    yield server
    server.kill()


@pytest.fixture(scope="session", params=["embedded", "redis"])
def store_url(request):
    """Runs a test on both stores. The value is SHORTLIST_REDIS_URL: empty for the embedded one."""
    return request.getfixturevalue("redis_url") if request.param == "redis" else ""


@pytest.fixture
def store(store_url, tmp_path):
    from feature_store.redis_store import RedisStore
    from feature_store.sqlite_store import SqliteStore

    if store_url:
        opened = RedisStore(store_url, secrets.token_hex(4), timeout_seconds=10)
    else:
        opened = SqliteStore(tmp_path / "store.sqlite")
    yield opened
    opened.close()


@pytest.fixture
def home(store_url, tmp_path):
    """An empty home folder, on each store."""
    from app.home import Home

    return Home(tmp_path / "home", store_url)


@pytest.fixture(scope="session")
def trained_folder(tmp_path_factory):
    """A home folder with the shop of `tests/two_tastes.py` imported and trained. Copy it."""
    from tests import two_tastes

    folder = tmp_path_factory.mktemp("trained")
    shortlist = Shortlist(folder / "home")
    (shortlist.folder / "shortlist.yaml").write_text(two_tastes.CONFIG)
    shortlist.run("import", *two_tastes.write_files(folder))
    shortlist.run("train")
    return shortlist.folder


@pytest.fixture(scope="session")
def service(store_url, trained_folder, tmp_path_factory):
    """That shop, served by two workers, on each store.

    Tests share it: each brings its own users, and leaves the catalogue and the config as they were.
    """
    folder = shutil.copytree(trained_folder, tmp_path_factory.mktemp("served") / "home")
    shortlist = Shortlist(folder, store_url).start(workers=2)
    yield shortlist
    shortlist.stop()
