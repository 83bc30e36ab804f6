import gc
import os
import shutil
from pathlib import Path

import pytest

from langchain_middlewares._core.hooks import io
from tests import servers
from tests.providers.server import ProviderServer
from tests.support import Runner, Shop


def pytest_collection_finish():
    """Spare each garbage collection the imported libraries, which are most of the heap."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def _no_vocabulary_download(tmp_path_factory):
    if data := os.environ.get("TEST_DATA_DIR"):
        cache = Path(data, "tiktoken")
    else:  # tiktoken fails on a folder in place of its cached file, and never tries to download.
        cache = tmp_path_factory.mktemp("tiktoken")
        (cache / "fb374d419588a4632f3f557e76b4b70aebbca790").mkdir()
    os.environ["TIKTOKEN_CACHE_DIR"] = str(cache)


@pytest.fixture(params=["invoke", "ainvoke"])
def run(request):
    """Runs the test once through each interface."""
    return Runner(request.param)


@pytest.fixture
def providers():
    """Real clients on a strict loopback server: `providers.model(script, wire="anthropic")`."""
    with ProviderServer() as server:
        yield server
        server.shutdown()


@pytest.fixture
def openai(providers):
    """The same server, for a test that needs only its default wire."""
    return providers


@pytest.fixture(scope="session")
def need():
    """`need(found, what)` skips a test that lacks something. In CI nothing may be lacking."""

    def check(found, what):
        if not found:
            (pytest.fail if os.environ.get("REQUIRE_ALL_TESTS") else pytest.skip)(f"needs {what}")
        return found

    return check


@pytest.fixture(scope="session")
def data_dir(need):
    """The folder with `tiktoken/` vocabularies and labelled `pii/` texts."""
    return Path(need(os.environ.get("TEST_DATA_DIR"), "TEST_DATA_DIR"))


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture(params=[list, lambda items: items[::-1]], ids=["listed", "reversed"])
def order(request):
    """Runs the test with a middleware list as written, and reversed."""
    return request.param


@pytest.fixture
def waits(monkeypatch):
    """The seconds that middlewares asked to sleep. Nothing really sleeps."""
    asked = []

    async def sleep(self, seconds):
        asked.append(seconds)

    for effects in (io.Blocking, io.Suspending):
        monkeypatch.setattr(effects, "sleep", sleep)
    return asked


@pytest.fixture(scope="session")
def redis_url(need):
    need(shutil.which("redis-server"), "redis-server")
    with servers.redis_server() as url:
        yield url


@pytest.fixture(scope="session")
def postgres_url(need):
    need(servers.postgres_programs(), "a Postgres server")
    with servers.postgres_server() as url:
        yield url
