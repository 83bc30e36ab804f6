"""API keys, tokens and private keys, by the forms that their issuers publish."""

from collections.abc import Iterator

from langchain_middlewares.pii.finding.text import Span, Text, compiled

_KEY_KIND = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PRIVATE_KEY = (
    rf"-----BEGIN {_KEY_KIND}(?:(?:(?!-----)[\s\S]){{0,16000}}-----END {_KEY_KIND}"
    r"|(?:\s{1,8}[A-Za-z0-9+/=]{16,})*)"  # A key that was cut short.
)
_TOKENS = (
    r"sk-(?:ant|proj|svcacct|admin|or|lf)-[\w-]{20,}",  # Anthropic, OpenAI, OpenRouter, Langfuse
    r"sk-[A-Za-z0-9]{20,}[\w-]*",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9]{24,}",  # Stripe
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",  # AWS
    r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}|glpat-[\w-]{20,}",
    r"xox[abeoprs]-[A-Za-z0-9-]{10,}|xapp-\d-[A-Za-z0-9-]{10,}",  # Slack
    r"hooks\.slack\.com/services/[A-Za-z0-9/]{20,}",
    r"AIza[\w-]{30,}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"(?:hf|npm|gsk|r8|shpat|dop_v1)_[A-Za-z0-9]{30,}|(?:xai|pplx|tvly)-[A-Za-z0-9]{30,}",
    r"lsv2_(?:pt|sk)_\w{30,}|pypi-AgE[\w-]{40,}",
    r"SG\.[\w-]{16,32}\.[\w-]{16,}",  # SendGrid
    r"eyJ(?<![_-]eyJ)[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*",  # JWT
)
# These have no form of their own, so only the group, after the words that announce it, is secret.
_ANNOUNCED = (
    r"[Bb]earer (?=[A-Za-z_.~+/-]{0,40}\d)([\w.~+/-]{20,}=*)",
    r"Authorization: Basic ([A-Za-z0-9+/]{8,}=*)",
    r"(?:secret_access_key|SECRET_ACCESS_KEY|SecretAccessKey)[\\\"' :=]{1,8}([A-Za-z0-9/+]{40})",
    r"AccountKey=([A-Za-z0-9/+]{40,}=*)",
)
_URL_PASSWORD = r"://[\w.%-]{0,64}:(?![$<{*\[])([^\s/@\"']{3,128})@"
SECRET_SHAPE = (
    rf"(?<![A-Za-z0-9])(?:{'|'.join(_TOKENS + _ANNOUNCED)})|{_PRIVATE_KEY}|{_URL_PASSWORD}"
)


def secrets(text: Text) -> Iterator[Span]:
    """Find well-known keys and tokens, and the password in a connection string."""
    for match in compiled(SECRET_SHAPE).finditer(text.plain):
        yield match.span(match.lastindex or 0)
