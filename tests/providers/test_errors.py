"""Each provider's errors, as its real client raises them."""

import pytest

from langchain_middlewares import ModelFallbackMiddleware, ModelRetryMiddleware
from langchain_middlewares._core.providers.errors import (
    is_overflow,
    is_too_many_bytes,
    is_transient,
    stated_window,
)
from langchain_middlewares._core.providers.windows import window_of
from langchain_middlewares.testing import ScriptedModel
from tests.providers.scripts import BrokenStream, Fault, slow
from tests.providers.server import WIRES

VLLM = "This model's maximum context length is 4096 tokens"
TOO_LARGE = "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 45000."
OVERFLOWS = {
    "llama.cpp 400": (
        "openai",
        Fault(
            400, message="request (5000 tokens) exceeds the available context size (4096 tokens)"
        ),
        4096,
    ),
    "llama.cpp 500": (
        "openai",
        Fault(500, "server_error", "Context size has been exceeded."),
        None,
    ),
    "vLLM": (
        "openai",
        Fault(
            400,
            message=f"{VLLM}. However, you requested 5000 tokens (4000 in the messages, "
            "1000 in the completion).",
        ),
        3096,
    ),
    "vLLM max_tokens": (
        "openai",
        Fault(
            400,
            message=f"'max_tokens' is too large: 1000. {VLLM} and your request has 3500 "
            "input tokens",
        ),
        3096,
    ),
    "OpenRouter in a 200": (
        "openai",
        Fault(
            200,
            400,
            "This endpoint's maximum context length is 8192 tokens. However, you requested "
            "about 9000 tokens (8000 of text input, 1000 in the output).",
        ),
        7192,
    ),
    "Mistral": (
        "openai",
        Fault(
            400,
            message="Prompt contains 40000 tokens, too large for model with 32768 maximum "
            "context length",
        ),
        32768,
    ),
    "OpenAI 429": ("openai", Fault(429, "rate_limit_exceeded", TOO_LARGE), None),
    "Anthropic": (
        "anthropic",
        Fault(400, message="prompt is too long: 210000 tokens > 200000 maximum"),
        200_000,
    ),
    "Anthropic max_tokens": (
        "anthropic",
        Fault(
            400,
            message="input length and `max_tokens` exceed context limit: 190000 + 20000 > "
            "200000, decrease input length",
        ),
        180_000,
    ),
    "Gemini": (
        "gemini",
        Fault(
            400,
            message="The input token count (40000) exceeds the maximum number of tokens "
            "allowed (32768).",
        ),
        32768,
    ),
    "Bedrock": ("bedrock", Fault(400, message="Input is too long for requested model."), None),
    "Ollama": (
        "ollama",
        Fault(400, message="prompt too long; exceeded max context length by 900 tokens"),
        None,
    ),
}


def raised(providers, wire, fault):
    try:
        providers.model([fault], wire=wire).invoke("hi")
    except Exception as error:
        return error
    raise AssertionError("The client raised nothing.")


@pytest.mark.parametrize(("wire", "fault", "window"), OVERFLOWS.values(), ids=OVERFLOWS)
def test_an_overflow_is_known_with_the_window_that_it_states(providers, wire, fault, window):
    error = raised(providers, wire, fault)
    assert is_overflow(error)
    assert not is_transient(error)
    assert not is_too_many_bytes(error)
    assert stated_window(error) == window


@pytest.mark.parametrize("wire", WIRES)
def test_a_413_is_an_overflow_of_bytes(providers, wire):
    error = raised(providers, wire, Fault(413, "request_too_large", "Request Entity Too Large"))
    assert is_overflow(error)
    assert is_too_many_bytes(error)


def test_throttling_that_speaks_of_tokens_is_no_overflow(providers):
    error = raised(providers, "bedrock", Fault(429, message="Too many tokens, please wait."))
    assert is_transient(error)
    assert not is_overflow(error)


@pytest.mark.parametrize(
    ("options", "window"),
    [
        ({}, None),
        ({"num_ctx": 8192}, 8192),
        ({"num_ctx": 8192, "num_predict": 1000}, 7192),
        ({"num_ctx": 8192, "num_predict": -1}, 8192),
        ({"num_ctx": 8192, "profile": {"max_input_tokens": 128_000}}, 8192),
    ],
)
def test_ollamas_window_is_its_num_ctx(providers, options, window):
    assert window_of(providers.model([], wire="ollama", **options)) == window


@pytest.mark.parametrize("wire", WIRES)
def test_a_bad_request_is_not_retried_and_a_server_error_is(providers, shop, run, waits, wire):
    model = providers.model([Fault(500), Fault(429), "ok"], wire=wire)
    agent = shop.agent(model, ModelRetryMiddleware())
    assert run(agent, "one")["messages"][-1].text == "ok"
    with pytest.raises(Exception, match="scripted fault"):
        run(shop.agent(providers.model([Fault(400)], wire=wire), ModelRetryMiddleware()), "two")
    assert len(providers.requests) == 4


def test_geminis_retry_delay_is_honoured(providers, shop, run, waits):
    delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "17.5s"}
    error = {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Quota", "details": [delay]}
    model = providers.model([Fault(429, body={"error": error}), "ok"], wire="gemini")
    run(shop.agent(model, ModelRetryMiddleware()), "hi")
    assert waits == [17.5]


def test_bedrocks_retry_after_is_honoured(providers, shop, run, waits):
    model = providers.model([Fault(429, headers={"Retry-After": "7"}), "ok"], wire="bedrock")
    run(shop.agent(model, ModelRetryMiddleware()), "hi")
    assert waits == [7]


def opens_the_breaker(shop, model, **options):
    """Whether the second turn goes to the spare first."""
    tried = []

    class Watching(ModelFallbackMiddleware):
        def should_fall_back(self, error):
            tried.append(error)
            return True

    agent = shop.agent(model, Watching(ScriptedModel(["a", "b"]), breaker_threshold=1))
    for thread in "ab":
        list(agent.stream({"messages": ["hi"]}, {"configurable": {"thread_id": thread}}, **options))
    assert tried
    return len(tried) == 1


@pytest.mark.parametrize(
    ("wire", "fault", "opens"),
    [
        ("bedrock", Fault(429), True),
        ("bedrock", Fault(400, "ThrottlingException"), True),
        ("bedrock", Fault(400), False),
        (
            "anthropic",
            Fault(400, message="Your credit balance is too low to access the API."),
            True,
        ),
        ("openai", Fault(200, 502, "Provider returned error"), True),
        ("openai", Fault(429, "rate_limit_exceeded", TOO_LARGE), False),
        ("ollama", Fault(404), False),
    ],
)
def test_the_breaker_opens_on_an_outage_only(providers, shop, wire, fault, opens):
    model = providers.model([fault], repeat_last=True, wire=wire)
    assert opens_the_breaker(shop, model) is opens


@pytest.mark.parametrize("wire", WIRES)
def test_the_breaker_opens_on_an_error_inside_a_stream(providers, shop, wire):
    model = providers.model([BrokenStream("Hel")], repeat_last=True, wire=wire)
    assert opens_the_breaker(shop, model, stream_mode="messages")


@pytest.mark.parametrize("wire", WIRES)
def test_the_breaker_opens_on_a_timeout(providers, shop, wire):
    model = providers.model([slow(5, "late")], repeat_last=True, wire=wire, timeout=0.05)
    assert opens_the_breaker(shop, model)
