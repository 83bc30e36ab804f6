import os
from pathlib import Path

import pytest

from tests.openai_server import OpenAIServer
from tests.support import Runner


@pytest.fixture(params=["invoke", "ainvoke"])
def run(request):
    """Runs the test once through each interface."""
    return Runner(request.param)


@pytest.fixture
def openai():
    with OpenAIServer() as server:
        yield server
        server.shutdown()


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
