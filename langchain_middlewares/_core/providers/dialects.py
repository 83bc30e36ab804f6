"""What each provider accepts in a request, by the class of LangChain's client for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from langchain_core.messages import AIMessage


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """The defaults are what every provider accepts, and serve for one that we do not know."""

    origin: str | None = None
    """What `origin_of` says of its replies."""
    alternates: bool = True
    """It may refuse user text after a tool result or after user text. So do Mistral
    (mistral-common's validator), Llama on Bedrock, and many chat templates."""
    forbid_calls: str | Mapping[str, str] | None = None
    """The `tool_choice` that keeps the tools in a request and lets none be called."""
    binds_thinking: bool = False
    """It refuses a thinking block once anything before it has changed
    (platform.claude.com/docs/en/build-with-claude/preserved-thinking)."""
    chains_responses: bool = False
    """It is sent only what follows the last reply, whose id stands for all the rest."""


_CHAT = Dialect(origin="openai")
_RESPONSES = Dialect(origin="responses", alternates=False, forbid_calls="none")
_BY_CLASS = {
    "AzureChatOpenAI": replace(_CHAT, forbid_calls="none"),
    "BaseChatOpenAI": _CHAT,
    "ChatAnthropic": Dialect(
        origin="anthropic", alternates=False, forbid_calls={"type": "none"}, binds_thinking=True
    ),
    "ChatAnthropicVertex": Dialect(origin="anthropic", alternates=False, binds_thinking=True),
    # Converse's `toolChoice` has no "none", and Ollama has no `tool_choice`.
    "ChatBedrock": Dialect(origin="bedrock", binds_thinking=True),
    "ChatBedrockConverse": Dialect(origin="bedrock_converse", binds_thinking=True),
    "ChatOllama": Dialect(origin="ollama"),
    "ChatGoogleGenerativeAI": Dialect(origin="google_genai", alternates=False, forbid_calls="none"),
    "ScriptedModel": Dialect(alternates=False),
}
_NAME_FIELDS = ("model_name", "model", "model_id", "deployment_name")
_URL_FIELDS = ("openai_api_base", "azure_endpoint", "anthropic_api_url", "base_url")


def dialect_of(model: object) -> Dialect:
    """Return what `model` accepts."""
    client = client_of(model)
    for kind in type(client).__mro__:
        dialect = _BY_CLASS.get(kind.__name__)
        if dialect:
            return _openai_dialect(client, dialect) if dialect.origin == "openai" else dialect
    return Dialect()


def client_of(model: object) -> object:
    """Return the chat model behind `model.bind(...)` and the like."""
    return getattr(model, "bound", model)


def model_name(model: object) -> str:
    """Return the name that `model` is asked by, or else that of its class."""
    return _first(model, _NAME_FIELDS) or type(model).__name__


def address_of(model: object) -> str:
    """Return text that differs for two models that may not accept each other's reasoning."""
    client = client_of(model)
    return f"{dialect_of(client).origin} {_first(client, _URL_FIELDS)} {model_name(client)}"


def origin_of(reply: AIMessage) -> str | None:
    """Return the API that `reply` came from, if its client says."""
    if str(reply.response_metadata.get("id")).startswith("resp_"):
        return "responses"
    return reply.response_metadata.get("model_provider")


def _openai_dialect(client: object, chat: Dialect) -> Dialect:
    """One client speaks two APIs, and to many servers."""
    if getattr(client, "use_previous_response_id", False):
        return replace(_RESPONSES, chains_responses=True)
    if getattr(client, "use_responses_api", False):
        return _RESPONSES
    url = getattr(getattr(client, "root_client", None), "base_url", None)
    if getattr(url, "host", None) == "api.openai.com":
        return replace(chat, alternates=False, forbid_calls="none")
    # Some servers, such as Ollama's, ignore `tool_choice`. Trust it for a model with a profile.
    if (getattr(client, "profile", None) or {}).get("tool_choice"):
        return replace(chat, forbid_calls="none")
    return chat


def _first(model: object, fields: tuple[str, ...]) -> str | None:
    for field in fields:
        value = getattr(model, field, None)
        if value and isinstance(value, str):
            return value
    return None
