"""What credentials look like, and their removal from error text before a model reads it."""

import re

# The start of each kind of token that its issuer publishes, and what follows it.
_TOKENS = {
    "sk-(?:ant|proj|svcacct|admin|or|lf)-": r"[\w-]{20,}",  # Anthropic, OpenAI and others
    "sk-": r"[A-Za-z0-9]{20,}[\w-]*",
    "[sr]k_(?:live|test)_": "[A-Za-z0-9]{16,}",  # Stripe
    "whsec_": "[A-Za-z0-9]{24,}",
    "(?:AKIA|ASIA|ABIA|ACCA)": r"[A-Z0-9]{16}\b",  # AWS
    "gh[pousr]_": "[A-Za-z0-9]{30,}",
    "github_pat_": r"\w{22,}",
    "glpat-": r"[\w-]{20,}",
    r"(?:xox[abeoprs]|xapp-\d)-": "[A-Za-z0-9-]{10,}",  # Slack
    r"hooks\.slack\.com/services/": "[A-Za-z0-9/]{20,}",
    "AIza": r"[\w-]{30,}",  # Google
    r"(?:ya29\.|GOCSPX-)": r"[\w-]{20,}",
    "(?:(?:hf|npm|gsk|r8|shpat|dop_v1)_|(?:xai|pplx|tvly)-)": "[A-Za-z0-9]{30,}",
    "lsv2_(?:pt|sk)_": r"\w{30,}",
    "pypi-AgE": r"[\w-]{40,}",
    r"SG\.": r"[\w-]{16,32}\.[\w-]{16,}",  # SendGrid
    "eyJ(?<![_-]eyJ)": r"[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*",  # JWT
}
TOKEN = "|".join(start + rest for start, rest in _TOKENS.items())
"""A whole token of a well-known kind."""

_KEY_KIND = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
PRIVATE_KEY = (
    rf"-----BEGIN {_KEY_KIND}(?:(?:(?!-----)[\s\S]){{0,16000}}-----END {_KEY_KIND}"
    r"|(?:\s{1,8}[A-Za-z0-9+/=]{16,})*)"  # A key that was cut short.
)

SECRET_LABEL = (
    r"(?:(?:api|app|access|account|auth|secret|service|private|signing|encryption|master|license)"
    r"[ _-]?key|token|secret|pass(?:word|wd|phrase)|pwd|(?<=[ _-])(?:pass|pw)|credentials?)"
)
"""How the key of a secret ends, in lower case."""

# A model loses little if an error is blanked too much, so these ask less than PIIMiddleware does.
# Each pattern's first group stays, and the rest of its match is removed.
_IN_URLS = (
    r"(://)[^\s/]{1,512}(?=@)",
    # Every query value: a key may go by any name, such as `appid` or `sig`.
    r"""([?&][\w.%\[\]-]{1,64}=)[^\s&"'<>]+""",
    r"(/bot)\d+:[\w-]+",
    r"(hooks\.slack\.com/services/|/api/webhooks/)[\w/-]+",
)
_LABEL = rf"(?:{SECRET_LABEL}|[_-]key|cookie)"
_ELSEWHERE = (
    rf"(){PRIVATE_KEY}",
    r"(?i)(authorization[\"']? ?[:=] ?b?[\"']?(?:[a-z]+ )?)(?![a-z]+\b)[\w.~+/=-]{8,}",
    r"(?i)(\b(?:bearer|basic|token) +)(?![a-z]+\b)[\w.~+/=-]{8,}",
    rf"(?i)({_LABEL}[\"']? ?[:=] ?b?[\"'])[^\"']+",
    rf"(?i)({_LABEL} ?[:=] ?)[^\s\"'&,;]+",
    # Errors often quote a token that is cut short or mistyped.
    rf"()\b(?:{TOKEN}|(?:{'|'.join(_TOKENS)})(?=[\w.-]{{0,40}}[A-Z0-9])[\w.-]{{12,}})",
)


def without_credentials(text: str, *, urls_only: bool = False) -> str:
    """Blank passwords and query values in URLs, and then labelled or well-known secrets."""
    for pattern in _IN_URLS if urls_only else _IN_URLS + _ELSEWHERE:
        text = re.sub(pattern, r"\1***", text, flags=re.ASCII)
    return text
