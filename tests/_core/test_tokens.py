import asyncio
import base64
import gc
import random
import re
import socket
import threading

import pytest
import tiktoken
import tiktoken.load
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langchain_middlewares._core.view import tokens
from langchain_middlewares._core.view.tokens import (
    MEDIA_TOKENS,
    Vocabulary,
    bound_messages,
    count_messages,
    count_text,
    estimate,
)
from langchain_middlewares.summarization import SummarizationMiddleware
from tests._core.token_samples import token_samples
from tests.long_runs import chat, provider, read, reads, summarizer

KINDS = ["english", "manual", "korean", "decomposed", "code", "json", "indented json", "logs"]


@pytest.fixture
def fresh(monkeypatch):
    """A process that has yet to load its vocabulary."""

    def install(patience=60):
        monkeypatch.setattr(tokens, "vocabulary", Vocabulary(patience))
        return tokens.vocabulary

    return install


@pytest.fixture
def o200k(data_dir, monkeypatch, fresh):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(data_dir / "tiktoken"))
    fresh()
    return tiktoken.get_encoding("o200k_base")


@pytest.fixture
def tokenized(fresh):
    """Every text that reaches the tokenizer."""
    texts = []
    fresh().encode = lambda text: texts.append(text) or text.split()
    return texts


@pytest.fixture(scope="module")
def samples(data_dir):
    return token_samples(data_dir)


@pytest.mark.parametrize("kind", KINDS)
def test_counts_match_o200k_and_estimates_are_never_much_lower(kind, samples, o200k):
    text = samples[kind]
    truth = len(o200k.encode_ordinary(text))
    assert count_messages([HumanMessage(text)]) == pytest.approx(truth, rel=0.01)
    assert 0.95 * truth <= estimate(text) <= 1.35 * truth


@pytest.mark.parametrize("text", [" " * 10**6, "<|endoftext|>", "\ud800 alone", "가" * 10**5, "🙂"])
def test_odd_text_is_counted(text, o200k):
    assert 0 < count_text(text) <= len(text.encode(errors="surrogatepass"))
    assert estimate(text) > 0


def test_a_special_token_is_ordinary_text(o200k):
    assert count_text("<|endoftext|>") == len(o200k.encode_ordinary("<|endoftext|>")) > 1


DATA = base64.b64encode(random.Random(0).randbytes(100_000)).decode()


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "base64": DATA, "mime_type": "image/png"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{DATA}"}},
        {"type": "image_url", "image_url": f"data:image/png;base64,{DATA}"},
        {"type": "image", "source": {"type": "base64", "data": DATA}},
        {"type": "input_audio", "input_audio": {"data": DATA}},
        {"type": "file", "file": {"file_data": DATA}},
        {"type": "tool_result", "content": [{"type": "image", "source": {"data": DATA}}]},
        {"image": {"format": "png", "source": {"bytes": base64.b64decode(DATA)}}},
    ],
)
def test_media_is_not_counted_as_text(block):
    assert count_messages([HumanMessage([block])]) == count_messages([HumanMessage("")]) + (
        MEDIA_TOKENS
    )


def test_reasoning_counts_but_not_its_signature_and_a_call_counts_once():
    call = {"name": "read", "args": {"page": "한글 " * 50}, "id": "1"}
    blocks = [
        {"type": "thinking", "thinking": "Let me see.", "signature": DATA},
        {"type": "tool_use", "id": "1", "name": "read", "input": call["args"]},
    ]
    plain = count_messages([AIMessage("Let me see.", tool_calls=[call])])
    assert count_messages([AIMessage(blocks, tool_calls=[call])]) == plain > 50


def test_a_text_document_is_counted_as_text():
    source = {"type": "text", "data": "word " * 5000}
    assert count_messages([HumanMessage([{"type": "document", "source": source}])]) >= 5000


def test_the_bound_is_never_below_the_count():
    rng = random.Random(1)
    for _ in range(300):
        text = "".join(rng.choices("a1 \n{가é🙂\x00", k=rng.randrange(60)))
        messages = [HumanMessage(text), ToolMessage([text, text[::-1]], tool_call_id="1")]
        assert bound_messages(messages) >= count_messages(messages) == bound_messages(messages)


def test_nothing_is_remembered_of_a_message_that_is_gone():
    gc.collect()
    before = set(tokens._bounds)
    bound_messages([HumanMessage("hello") for _ in range(100)])
    assert set(tokens._bounds) <= before


def test_a_text_is_tokenized_once_in_a_run(run, tokenized):
    middleware = SummarizationMiddleware(summarizer(), trigger=("tokens", 11_000))
    result = run(create_agent(provider(reads(25)), [read], middleware=[middleware]), "go")
    pages = re.findall(r"MARK\d+X", " ".join(tokenized))
    assert len(pages) == len(set(pages)) > 10 and "SUMMARY" in str(result)


def test_a_request_with_fewer_bytes_than_the_trigger_needs_no_tokenizer(run, tokenized):
    middleware = SummarizationMiddleware(summarizer(), trigger=("tokens", 30_000))
    run(create_agent(provider(reads(10)), [read], middleware=[middleware]), "go")
    assert tokenized == []


@pytest.fixture
def silent_server(monkeypatch):
    """tiktoken's download, sent to a local server that takes the connection and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/vocabulary"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(tiktoken, "get_encoding", lambda _: tiktoken.load.read_file(url))
        yield


def test_a_download_that_hangs_is_logged_once_and_the_agent_goes_on(
    run, silent_server, fresh, caplog
):
    fresh(patience=0.1)
    writer = summarizer()
    middleware = SummarizationMiddleware(writer, trigger=("tokens", 3000), keep=("messages", 2))
    result = run(create_agent(provider([]), middleware=[middleware]), chat(10))
    assert "SUMMARY1X" in result["messages"][0].text
    assert [r.facts for r in caplog.records if r.middleware == "tokens"] == [{"cause": "timeout"}]


def test_a_failed_download_is_logged_once(monkeypatch, fresh, caplog):
    def refuse(_):
        raise ConnectionError

    monkeypatch.setattr(tiktoken, "get_encoding", refuse)
    fresh()
    assert [count_text(text) for text in ("안녕", "hello")] == [estimate("안녕"), estimate("hello")]
    assert [record.facts for record in caplog.records] == [{"cause": "ConnectionError"}]


def test_an_event_loop_never_waits_and_counts_are_exact_once_loaded(monkeypatch, fresh):
    class Encoding:
        encode_ordinary = staticmethod(list)

    arrived = threading.Event()
    monkeypatch.setattr(tiktoken, "get_encoding", lambda _: arrived.wait(5) and Encoding)
    fresh()

    async def count():
        return count_text("hello")

    assert asyncio.run(count()) == estimate("hello")
    arrived.set()
    assert count_text("hello") == len("hello")
