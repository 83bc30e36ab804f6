import copy
import traceback
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain_core.exceptions import ModelAuthenticationError
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import SystemMessage

from langchain_middlewares import AgentMiddleware, ModelFallbackMiddleware, ModelRetryMiddleware
from langchain_middlewares.model_fallback import breaker
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.providers.scripts import Fault
from tests.support import stopped_by

pytestmark = pytest.mark.usefixtures("waits")


def answer(result):
    return result["messages"][-1].text


@pytest.mark.parametrize("on_failure", ["error", "continue"])
def test_falls_back_beside_a_retry(run, openai, order, on_failure):
    primary = openai.model([Fault(503)], repeat_last=True)
    fallback = ModelFallbackMiddleware(openai.model(["spare"], "spare"))
    stack = order([fallback, ModelRetryMiddleware(on_failure=on_failure)])
    result = run(create_agent(primary, middleware=stack), "hi")
    assert [message.text for message in result["messages"]] == ["hi", "spare"]


def test_continue_still_applies_when_every_model_fails(run, order):
    primary, spare = (ScriptedModel([OSError()], repeat_last=True) for _ in range(2))
    stack = order([ModelFallbackMiddleware(spare), ModelRetryMiddleware(on_failure="continue")])
    assert stopped_by(run(create_agent(primary, middleware=stack), "hi"))
    assert len(primary.calls) == len(spare.calls) == 3


def test_every_error_is_in_the_traceback(run, openai):
    faults = [
        Fault(503, message="first"),
        Fault(500, message="second"),
        Fault(401, message="third"),
    ]
    primary, *spares = (openai.model([fault], f"m{n}") for n, fault in enumerate(faults))
    with pytest.raises(ModelAuthenticationError) as raised:
        run(create_agent(primary, middleware=[ModelFallbackMiddleware(*spares)]), "hi")
    text = "".join(traceback.format_exception(raised.value))
    assert all(f" - {word}" in text for word in ("first", "second", "third"))


def test_a_dead_primary_is_skipped_and_probed_later(run, shop, openai, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(breaker, "time", clock)
    primary = openai.model([Fault(503)] * 4 + ["back"], "primary", repeat_last=True)
    spare = ScriptedModel([tool_call("lookup", order=1)] * 9 + ["spare"], repeat_last=True)
    agent = shop.agent(primary, ModelFallbackMiddleware(spare))
    run(agent, "ten steps")
    assert len(openai.requests) == 3
    clock.monotonic = lambda: 31
    assert [answer(run(agent, "hi")) for _ in range(2)] == ["spare", "spare"]
    assert len(openai.requests) == 4
    clock.monotonic = lambda: 62
    assert [answer(run(agent, "hi")) for _ in range(2)] == ["back", "back"]


def test_bad_requests_do_not_open_the_circuit(run, openai):
    primary = openai.model([Fault(400)] * 4 + ["primary"])
    agent = create_agent(
        primary, middleware=[ModelFallbackMiddleware(ScriptedModel(["spare"] * 4))]
    )
    assert [answer(run(agent, "hi")) for _ in range(5)] == ["spare"] * 4 + ["primary"]


def test_a_skipped_model_is_the_last_resort(run):
    fallback = ModelFallbackMiddleware(ScriptedModel(["spare", OSError()]), breaker_threshold=1)
    agent = create_agent(ScriptedModel([TimeoutError(), "primary"]), middleware=[fallback])
    assert [answer(run(agent, "hi")) for _ in range(2)] == ["spare", "primary"]


def test_a_bare_class_falls_back_on_that_class_only(run):
    fallback = ModelFallbackMiddleware(ScriptedModel(["spare"]), fallback_on=TimeoutError)
    agent = create_agent(ScriptedModel([KeyError(), TimeoutError()]), middleware=[fallback])
    with pytest.raises(KeyError):
        run(agent, "hi")
    assert answer(run(agent, "hi")) == "spare"


def test_cache_hints_do_not_reach_another_provider(run, openai):
    hint = {"cache_control": {"type": "ephemeral"}}

    class Caching(AgentMiddleware):
        async def around_model(self, request, handler, io):
            system = SystemMessage([{"type": "text", "text": "rules", **hint}])
            return await handler(request.override(system_message=system, model_settings=hint))

    stack = [Caching(), ModelFallbackMiddleware(openai.model(["spare"]))]
    assert answer(run(create_agent(ScriptedModel([OSError()]), middleware=stack), "hi")) == "spare"
    assert "rules" in str(openai.requests)
    assert "cache_control" not in str(openai.requests)


def test_override(run):
    class SpareFirst(ModelFallbackMiddleware):
        def candidates(self, request):
            return [*self.models, request.model]

    agent = create_agent(ScriptedModel([]), middleware=[SpareFirst(ScriptedModel(["spare"]))])
    assert answer(run(agent, "hi")) == "spare"


def test_a_list_of_models_fails_in_the_constructor():
    with pytest.raises(TypeError, match="chat model"):
        ModelFallbackMiddleware([ScriptedModel([])])


def test_a_deep_copy_falls_back(run):
    fallback = copy.deepcopy(ModelFallbackMiddleware(FakeListChatModel(responses=["spare"])))
    agent = create_agent(ScriptedModel([ConnectionError()]), middleware=[fallback])
    assert answer(run(agent, "go")) == "spare"
