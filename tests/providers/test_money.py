"""The budget's figure is the provider's."""

from uuid import uuid4

import pytest
import redis
from langchain_core.caches import InMemoryCache

from langchain_middlewares import BudgetMiddleware, LLMToolSelectorMiddleware, Price, Quota
from tests.providers.clients import CLIENTS, Client, turn
from tests.providers.scripts import Fault, says
from tests.support import Runner

invoke = Runner("invoke")
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


def billed(text="Hello there, and welcome.", sent=1000, written=100, **details):
    reply = says(text, **details)
    reply.usage_metadata = {
        "input_tokens": sent,
        "output_tokens": written,
        "total_tokens": sent + written,
    }
    return reply


def spend(shop, client, streamed=False, **options):
    agent = shop.agent(client.model, BudgetMiddleware(**{"run_tokens": 10**6, **options}))
    return turn(invoke, agent, "hi", streamed)["run_spend"]


def dollars(microdollars):
    return pytest.approx(microdollars / 1e6)


@both_ways
@pytest.mark.parametrize("kind", CLIENTS)
def test_the_tokens_are_those_that_the_server_counted(providers, shop, kind, streamed):
    assert spend(shop, Client(providers, kind, [billed()]), streamed)["tokens"] == 1100


@pytest.mark.parametrize("refuses_usage", [False, True])
def test_a_streamed_selection_is_billed_by_the_server_if_it_can_be(providers, shop, refuses_usage):
    def reply(call):
        if refuses_usage and "stream_options" in client.requests[-1]:
            return Fault(422, message="stream_options: extra inputs")
        return billed('{"tools": ["refund"]}')

    client = Client(providers, "openai", reply)
    selector = LLMToolSelectorMiddleware(allow_more_tools=False)
    agent = shop.agent(client.model, BudgetMiddleware(run_tokens=10**6), selector)
    tokens = turn(invoke, agent, "hi", streamed=True)["run_spend"]["tokens"]
    assert len(client.requests[-1]["tools"]) == 1
    assert tokens < 2200 if refuses_usage else tokens == 2200


def test_a_user_may_turn_usage_off(providers, shop):
    client = Client(providers, "openai", [billed()], stream_usage=False)
    assert 0 < spend(shop, client, streamed=True)["tokens"] < 100
    assert "stream_options" not in client.requests[0]


def test_a_server_that_refuses_to_report_usage_is_asked_once(providers, shop):
    def reply(call):
        asked = "stream_options" in client.requests[-1]
        return Fault(422, message="stream_options: extra inputs") if asked else "Hi."

    client = Client(providers, "mistral", reply)
    assert all(spend(shop, client, streamed=True)["tokens"] for _ in range(2))
    assert len(client.requests) == 3


def test_running_totals_are_counted_once(providers, shop, run):
    client = Client(providers, "openai", [billed(running_totals=True)])
    state = turn(run, shop.agent(client.model, BudgetMiddleware(run_tokens=10**6)), "hi", True)
    assert state["run_spend"]["tokens"] == 1100


def test_a_stream_with_structured_output_is_counted_once(providers, shop):
    client = Client(providers, "openai", [billed('{"text": "Hi."}')])
    schema = {"title": "Answer", "type": "object", "properties": {"text": {"type": "string"}}}
    agent = shop.agent(client.model, BudgetMiddleware(run_tokens=10**6), response_format=schema)
    assert turn(invoke, agent, "hi", streamed=True)["run_spend"]["tokens"] == 1100


def test_reasoning_that_is_only_in_the_total_is_charged(providers, shop):
    client = Client(providers, "openai", [billed(usage={"total_tokens": 1500})])
    assert spend(shop, client)["cost"] == dollars(1000 * 2.5 + 500 * 10)


@both_ways
def test_a_reply_from_the_local_cache_costs_nothing(providers, shop, streamed):
    client = Client(providers, "openai", [billed()], cache=InMemoryCache())
    assert [spend(shop, client, streamed)["tokens"] for _ in range(2)] == [1100, 0]


def test_a_reply_and_its_charge_outlast_a_failure_of_redis(providers, shop, run, redis_url):
    server, tenant = redis.Redis.from_url(redis_url), {"tenant": uuid4().hex}

    def reply(call):
        server.config_set("maxmemory", 1)  # It now refuses every write.
        return billed("Hi.")

    quota = Quota(key="tenant", tokens=5000, storage=redis_url)
    agent = shop.agent(Client(providers, "openai", reply).model, BudgetMiddleware(quota=quota))
    try:
        assert run(agent, "hi", context=tenant)["messages"][-1].text == "Hi."
        assert quota.is_owed
    finally:
        server.config_set("maxmemory", 0)
    assert quota.left(tenant) == {"tokens": 3900}


@both_ways
def test_a_cache_write_for_an_hour_costs_more(providers, shop, streamed):
    writes = {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 3000}
    usage = {"cache_creation_input_tokens": 4000, "cache_creation": writes}
    client = Client(providers, "anthropic", [billed(usage=usage)])
    cost = 1000 * 3 + 1000 * 3.75 + 3000 * 6 + 100 * 15
    assert spend(shop, client, streamed)["cost"] == dollars(cost)


def searches(kind):
    ids = [f"search_{n}" for n in range(5)]
    if kind == "anthropic":
        use = {"type": "server_tool_use", "name": "web_search", "input": {"query": "q"}}
        usage = {"server_tool_use": {"web_search_requests": 5, "web_fetch_requests": 0}}
        return billed(blocks=[{**use, "id": id} for id in ids], usage=usage)
    if kind == "gemini":
        return billed(blocks=[{"groundingMetadata": {"webSearchQueries": ids}}])
    call = {"type": "web_search_call", "status": "completed"}
    found = [{**call, "id": id, "action": {"type": "search", "query": "q"}} for id in ids]
    return billed(
        blocks=[*found, {**call, "id": "page", "action": {"type": "open_page", "url": "u"}}]
    )


@both_ways
@pytest.mark.parametrize(
    ("kind", "cost"),
    [
        ("anthropic", 1000 * 3 + 100 * 15 + 5 * 10_000),
        ("responses", 1000 * 1.25 + 100 * 10 + 5 * 10_000),
        ("gemini", 1000 * 0.5 + 100 * 3 + 5 * 14_000),
    ],
)
def test_web_searches_are_priced(providers, shop, kind, cost, streamed):
    assert spend(shop, Client(providers, kind, [searches(kind)]), streamed)["cost"] == dollars(cost)


def test_web_searches_are_added_to_the_users_own_price(providers, shop):
    client = Client(providers, "anthropic", [searches("anthropic")])
    prices = {"claude-sonnet-4-6": Price(input=1, output=2)}
    assert spend(shop, client, prices=prices)["cost"] == dollars(1000 + 200 + 5 * 10_000)


def test_audio_is_priced(providers, shop):
    usage = {
        "prompt_tokens_details": {"audio_tokens": 600},
        "completion_tokens_details": {"audio_tokens": 80},
    }
    client = Client(providers, "openai", [billed(usage=usage)], name="gpt-audio")
    assert spend(shop, client)["cost"] == dollars(400 * 2.5 + 600 * 32 + 20 * 10 + 80 * 64)


@both_ways
@pytest.mark.parametrize("deployment", ["prod-chat", "gpt-4o-mini"])
def test_an_azure_deployment_is_priced_by_its_real_model(providers, shop, deployment, streamed):
    client = Client(providers, "azure", [billed()], name=deployment)
    assert spend(shop, client, streamed, run_cost=1)["cost"] == dollars(1000 * 2.5 + 100 * 10)


def test_the_users_price_for_a_deployment_comes_first(providers, shop):
    prices = {"prod-chat": Price(input=1, output=2)}
    assert spend(shop, Client(providers, "azure", [billed()]), prices=prices)["cost"] == dollars(
        1200
    )


def test_a_deployment_of_a_model_with_no_price_is_never_free(providers, shop):
    client = Client(providers, "azure", [billed()] * 2)
    providers.wires["prod-chat"].served = "home-made"
    with pytest.raises(ValueError, match="no price for the model 'prod-chat'"):
        spend(shop, client, run_cost=1)
