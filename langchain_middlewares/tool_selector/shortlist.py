"""Rank tools with no model, for when the selector fails or leaves room."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping

from langchain_middlewares.tool_selector.selection import USUAL_TOOLS, Selection

# Korean, Chinese and Japanese join particles to words, or use no spaces, so they go by pairs.
_TERM = re.compile(r"[a-z0-9]+|(?=([^\W\0-\x7f]{2}))")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def shortlist(
    descriptions: Mapping[str, str], query: str, earlier: Selection | None, max_tools: int | None
) -> list[str]:
    """Return the likeliest names. Up to half of them are the most recently wanted."""
    size = max(max_tools or 0, USUAL_TOOLS)
    recent = earlier["tools"] if earlier else None
    kept = [name for name in recent or () if name in descriptions][: size // 2]
    return list(dict.fromkeys(kept + ranked(descriptions, query)))[:size]


def ranked(descriptions: Mapping[str, str], query: str) -> list[str]:
    """Return the names, first those whose text shares the rarest words with `query`."""
    wanted = _terms(query)
    shared = {name: _terms(f"{name} {text}") & wanted for name, text in descriptions.items()}
    tools_with = Counter(term for terms in shared.values() for term in terms)

    def score(name: str) -> float:
        return math.fsum(math.log(1 + len(shared) / tools_with[term]) for term in shared[name])

    return sorted(shared, key=score, reverse=True)


def _terms(text: str) -> set[str]:
    text = unicodedata.normalize("NFKC", _CAMEL_HUMP.sub(" ", text)).casefold()
    return {match[1] or match[0].removesuffix("s") for match in _TERM.finditer(text)}
