"""Removing credentials from error text before a model reads it."""

import re

# Each pattern's first group stays, and the rest of its match is removed.
_IN_URLS = (
    r"(://)[^\s/]{1,512}(?=@)",
    # Every query value: a key may go by any name, such as `appid` or `sig`.
    r"""([?&][\w.%\[\]-]{1,64}=)[^\s&"'<>]+""",
    r"(/bot)\d+:[\w-]+",
    r"(hooks\.slack\.com/services/|/api/webhooks/)[\w/-]+",
)
_KEY = r"(?:[_-]|api|app|access|account|secret|service)key"
_LABEL = rf"(?:{_KEY}|token|secret|password|passwd|pwd|cookie)"
_ELSEWHERE = (
    r"(?i)(authorization[\"']? ?[:=] ?b?[\"']?(?:[a-z]+ )?)(?![a-z]+\b)[\w.~+/=-]{8,}",
    r"(?i)(\b(?:bearer|basic|token) +)(?![a-z]+\b)[\w.~+/=-]{8,}",
    rf"(?i)({_LABEL}[\"']? ?[:=] ?b?[\"'])[^\"']+",
    rf"(?i)({_LABEL} ?[:=] ?)[^\s\"'&,;]+",
    r"()\b(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|xox[abprs]-|AKIA|AIza|eyJ)[\w.-]{12,}",
)


def without_credentials(text: str, *, urls_only: bool = False) -> str:
    """Blank passwords and query values in URLs, and then labelled or well-known secrets."""
    for pattern in _IN_URLS if urls_only else _IN_URLS + _ELSEWHERE:
        text = re.sub(pattern, r"\1***", text, flags=re.ASCII)
    return text
