import importlib.util
import os

import pytest


@pytest.fixture(scope="session")
def spacy_model(need):
    """The English model: the folder in TEST_SPACY_MODEL, or the installed package."""
    installed = importlib.util.find_spec("en_core_web_sm") and "en_core_web_sm"
    return need(os.environ.get("TEST_SPACY_MODEL") or installed, "spaCy's en_core_web_sm")
