"""Texts with their values marked as `«type|value»`. All are model-written and model-labelled."""

import re

from langchain_middlewares.pii import PIIMiddleware

_MARK = re.compile(r"«(\w+)\|([^»]*)»")
default_detector = PIIMiddleware().detector


def unmarked(marked):
    """Return the plain text, and its `(type, value)` pairs."""
    return _MARK.sub(r"\2", marked), _MARK.findall(marked)


def remarked(marked, detector=default_detector):
    """Take the marks out, and put them back where the detector finds values."""
    text = _MARK.sub(r"\2", marked)
    for match in reversed(detector(text)):
        text = f"{text[: match['start']]}«{match['type']}|{match['value']}»{text[match['end'] :]}"
    return text


def cases(block):
    """One case a line. A `⏎` stands for a line break inside a case."""
    return [line.replace("⏎", "\n") for line in block.strip("\n").split("\n")]
