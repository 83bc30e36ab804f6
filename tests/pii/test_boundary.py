"""The PII rules cover every model call beneath a run, whoever makes it."""

import logging

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

import langchain_middlewares as lm
from langchain_middlewares import PIIMiddleware, UnconcealedCallError, concealed
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.decisions import ScriptedDecisions
from tests.pii.samples import (
    EMAIL,
    Office,
    agent_with,
    all_sent,
    confirm,
    placeholders,
    pseudonyms,
    received,
    send_first,
)
from tests.support import assert_valid_history, node_hook, tool_results

STRATEGIES = ["pseudonymize", "redact"]
THE_FIX = r"concealed\(model\).*trusted_models"
HOOKS = ["before_agent", "before_model", "after_model", "after_agent"]


def asking(hook, model, about=EMAIL):
    return node_hook(hook, lambda state: model.invoke(f"Who is {about}?") and None)


def delegating(subagent):
    @tool
    def delegate(task: str) -> str:
        """Ask a sub-agent."""
        return subagent.invoke({"messages": task})["messages"][-1].text

    return delegate


def delegate_it(call):
    return tool_call("delegate", task=call.messages[0].text)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("hook", HOOKS)
def test_a_hooks_model_is_refused_with_the_fix(run, order, hook, strategy, caplog):
    side, pii = ScriptedModel(["ok"]), PIIMiddleware("email", strategy=strategy)
    agent = agent_with(ScriptedModel(["done"]), *order([asking(hook, side), pii]))
    with caplog.at_level(logging.INFO), pytest.raises(UnconcealedCallError, match=THE_FIX) as error:
        run(agent, "go")
    assert side.calls == []
    assert EMAIL not in f"{error.value} {caplog.text}"
    fixed = agent_with(ScriptedModel(["done"]), *order([asking(hook, concealed(side)), pii]))
    run(fixed, "go")
    assert side.calls[0].text.startswith("Who is [")


@pytest.mark.parametrize("by", ["instance", "name"])
@pytest.mark.parametrize("wrap", [lambda model: model, concealed])
def test_a_trusted_model_is_sent_real_values(run, providers, by, wrap):
    local = providers.model(["ok"], name="local")
    pii = pseudonyms(trusted_models=[local if by == "instance" else "openai:local"])
    remote = providers.model(["done"], name="remote")
    run(agent_with(remote, asking("before_model", wrap(local)), pii), EMAIL)
    assert EMAIL in str(providers.requests_to("local"))
    assert EMAIL not in str(providers.requests_to("remote"))
    with pytest.raises(UnconcealedCallError):
        run(agent_with(local, asking("before_model", remote), pii), EMAIL)


def test_a_fallback_from_a_trusted_model_is_concealed(run):
    local = ScriptedModel([f"Hello {EMAIL}", OSError()])
    spare = ScriptedModel([confirm])
    stack = pseudonyms(trusted_models=[local]), lm.ModelFallbackMiddleware(spare)
    agent = agent_with(local, *stack)
    run(agent, EMAIL)
    assert run(agent, "again")["messages"][-1].text == f"Sent to {EMAIL}."
    assert local.calls[0].text == EMAIL
    assert EMAIL not in all_sent(spare)


def test_a_text_model_is_refused_too(run):
    agent = agent_with(
        ScriptedModel([]), asking("before_model", FakeListLLM(responses=["a"])), pseudonyms()
    )
    with pytest.raises(UnconcealedCallError):
        run(agent, "go")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_hook_that_builds_its_own_request_sends_no_value(run, order, strategy):
    class Rebuilds(lm.AgentMiddleware):
        async def around_model(self, request, handler, io):
            messages = [*request.messages, HumanMessage(f"Found: {EMAIL}")]
            return await handler(ModelRequest(model=request.model, messages=messages))

    model = ScriptedModel(["done"])
    run(agent_with(model, *order([Rebuilds(), PIIMiddleware(strategy=strategy)])), "go")
    assert "Found: [" in model.calls[0].text


def test_a_call_that_a_hook_edits_in_place_is_read_again(run, order):
    class Edits(lm.AgentMiddleware):
        async def around_model(self, request, handler, io):
            if len(request.messages) == 5:
                request.messages[1].tool_calls[0]["args"]["to"] = EMAIL
            return await handler(request)

    model = ScriptedModel([tool_call("send", to="a"), tool_call("send", to="b"), "done"])
    run(Office().agent(model, *order([Edits(), pseudonyms()])), "go")
    assert model.calls[2].messages[1].tool_calls[0]["args"]["to"].startswith("[EMAIL_")


def test_an_inner_hook_may_call_the_requests_model(run):
    class Drafts(lm.AgentMiddleware):
        def wrap_model_call(self, request, handler):
            drafts.append(request.model.invoke(request.messages).text)
            return handler(request)

    drafts, model = [], ScriptedModel([confirm, "done"])
    run(agent_with(model, pseudonyms(), Drafts()), EMAIL)
    assert drafts == [f"Sent to {EMAIL}."]
    assert EMAIL not in all_sent(model)


def test_a_refusal_inside_a_tool_is_its_error_result(run):
    inner, outer = ScriptedModel([]), ScriptedModel([delegate_it, "Sorry."])
    tools = [delegating(create_agent(inner))]
    result = run(agent_with(outer, lm.ToolRetryMiddleware(), pseudonyms(), tools=tools), EMAIL)
    [refused] = tool_results(result)
    assert (refused.status, inner.calls, result["messages"][-1].text) == ("error", [], "Sorry.")
    assert "concealed(model)" in refused.text
    assert_valid_history(result["messages"])


@pytest.mark.parametrize("how", ["concealed", "one of ours", "its own rules"])
def test_a_sub_agent_works_under_its_parents_pseudonyms(run, how):
    office, inner = Office(), ScriptedModel([send_first, confirm])
    stack = {"one of ours": [lm.ModelRetryMiddleware()], "its own rules": [pseudonyms("ip")]}
    model = concealed(inner) if how == "concealed" else inner
    subagent = office.agent(model, *stack.get(how, []), checkpointer=None)
    outer = ScriptedModel([delegate_it, confirm])
    result = run(agent_with(outer, pseudonyms(), tools=[delegating(subagent)]), EMAIL)
    assert (office.sent, result["messages"][-1].text) == ([EMAIL], f"Sent to {EMAIL}.")
    assert EMAIL not in all_sent(inner, outer)
    assert placeholders(inner.calls[0]) == placeholders(outer.calls[0])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_what_a_sub_agent_reads_is_concealed_and_guarded(run, strategy):
    office = Office(a="KEY=sk-" + "proj-" + "aB3_" * 10)
    leak = lambda call: tool_call("send", to=call.messages[-1].text)  # noqa: E731
    inner = ScriptedModel([tool_call("read", path="a"), leak, "gave up"])
    tools = [delegating(office.agent(concealed(inner), checkpointer=None))]
    outer = ScriptedModel([delegate_it, "done"])
    result = run(agent_with(outer, PIIMiddleware(strategy=strategy), tools=tools), "go")
    assert (office.sent, result["messages"][-1].text) == ([], "done")
    assert "aB3_" not in all_sent(inner, outer)


def test_deepagents_sub_agent_just_works_under_production_stack(run):
    def hand_over(call):
        task = f"Mail {placeholders(call)[0]}"
        return tool_call("task", description=task, subagent_type="general-purpose")

    office = Office(a="cc lee@example.com")
    script = [hand_over, tool_call("read", path="a"), send_first, confirm, confirm]
    model = ScriptedModel(script)
    stack = lm.production_stack(model)
    agent = create_deep_agent(model, office.tools, middleware=stack, checkpointer=InMemorySaver())
    assert run(agent, f"I am {EMAIL}")["messages"][-1].text == f"Sent to {EMAIL}."
    assert office.sent == [EMAIL]
    assert "@example.com" not in all_sent(model)


def router(classifier, model):
    choices = {"only": langchain.ModelChoice(model=model, criteria="Any request.")}
    return langchain.ModelRouterMiddleware(
        choices=choices, instructions="Pick.", classifier=classifier
    )


NEIGHBOURS = {
    "summarizer": lambda side, _: langchain.SummarizationMiddleware(
        side, trigger=("messages", 3), keep=("messages", 1)
    ),
    "emulator": lambda side, _: langchain.LLMToolEmulator(model=side),
    "selector": lambda side, _: langchain.LLMToolSelectorMiddleware(model=side),
    "router": router,
    "auto mode": lambda side, _: langchain.AutoModeMiddleware(tools=["send"], classifier=side),
}


def side_model_for(name):
    if name in ("router", "auto mode"):
        return ScriptedDecisions(model="judge")
    reply = tool_call("ToolSelectionResponse", tools=["send"]) if name == "selector" else confirm
    return ScriptedModel([reply], repeat_last=True)


@pytest.mark.parametrize("name", NEIGHBOURS)
def test_a_neighbour_that_would_be_refused_fails_the_first_turn(run, order, name):
    side, model = side_model_for(name), ScriptedModel([])
    if name == "selector":
        side = ScriptedModel([tool_call("ToolSelectionResponse", tools=[])])
    agent = Office().agent(model, *order([NEIGHBOURS[name](side, model), pseudonyms()]))
    with pytest.raises(ValueError, match=THE_FIX):
        run(agent, "hello")
    assert model.calls == []


@pytest.mark.parametrize("fix", ["concealed", "trusted"])
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_either_fix_lets_a_neighbour_work(run, order, name, fix):
    side, model = side_model_for(name), ScriptedModel([send_first, confirm])
    pii = pseudonyms(trusted_models=[side] if fix == "trusted" else [])
    neighbour = NEIGHBOURS[name](concealed(side) if fix == "concealed" else side, model)
    if name == "summarizer" and fix == "trusted":
        side.script = [f"They are {EMAIL}"]
    if name == "emulator" and fix == "trusted":
        side.script = ["sent"]
    result = run(Office().agent(model, *order([neighbour, pii])), f"I am {EMAIL}")
    assert result["messages"][-1].text == f"Sent to {EMAIL}."
    shown = repr(side.seen) if isinstance(side, ScriptedDecisions) else all_sent(side)
    assert "[EMAIL_" in shown or fix == "trusted"
    assert (EMAIL in shown) is (fix == "trusted")
    assert EMAIL not in all_sent(model)


def test_a_router_must_come_after_a_one_way_strategy(run):
    judge, model = ScriptedDecisions(model="judge"), ScriptedModel(["done"])
    with pytest.raises(ValueError, match=THE_FIX):
        run(agent_with(model, router(judge, model), PIIMiddleware("email")), "hello")
    run(agent_with(model, PIIMiddleware("email"), router(judge, model)), EMAIL)
    assert "[REDACTED_EMAIL]" in repr(judge.seen)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"allow": [EMAIL]}, EMAIL),
        ({"apply_to_input": False}, EMAIL),
        ({"pii_type": "ip"}, EMAIL),
        ({}, "An example address, please"),
    ],
)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_only_what_the_options_cover_is_refused(run, options, text, strategy):
    side = ScriptedModel(["ok"])
    judge = node_hook("after_model", lambda state: side.invoke(state["messages"]) and None)
    pii = PIIMiddleware(strategy=strategy, **options)
    run(agent_with(ScriptedModel([f"Try {EMAIL}"]), pii, judge), text)
    assert side.calls[0].messages[-1].text == f"Try {EMAIL}"


def test_a_restored_value_is_not_the_models_own(run):
    judge = node_hook("after_model", lambda s: ScriptedModel([]).invoke(s["messages"][-1:]))
    with pytest.raises(UnconcealedCallError):
        run(agent_with(ScriptedModel([confirm]), pseudonyms(), judge), "Phone: 780 6326")


class Contact(BaseModel):
    email: str


def test_a_concealed_model_works_in_chains_streams_and_batches(run, providers):
    def last(call):
        return placeholders(call)[-1]

    script = [last, last, last, lambda call: tool_call("Contact", email=last(call))]
    side = concealed(providers.model(script))

    @tool
    def work() -> list:
        """Work."""
        chain = ChatPromptTemplate.from_template("Who is {who}?") | side | StrOutputParser()
        typed = side.with_structured_output(Contact, method="function_calling")
        answers.append(chain.invoke({"who": EMAIL}))
        answers.append("".join(chunk.text for chunk in side.stream(EMAIL)))
        answers.append(side.batch([EMAIL])[0].text)
        answers.append(typed.invoke(EMAIL).email)
        return "ok"

    answers = []
    run(agent_with(ScriptedModel([tool_call("work"), "done"]), pseudonyms(), tools=[work]), "go")
    assert answers == [EMAIL] * 4
    assert EMAIL not in received(providers)


def test_outside_a_run_nothing_is_concealed():
    model = ScriptedModel(["ok"])
    concealed(model).invoke(EMAIL)
    assert model.calls[0].text == lm.conceal(EMAIL) == lm.reveal(EMAIL) == EMAIL
    with pytest.raises(TypeError, match="Wrap the model first"):
        concealed(model.bind_tools([]))


def test_a_tool_can_conceal_and_reveal(run):
    @tool
    def translate(text: str) -> str:
        """Call an outside service."""
        outside.append(lm.conceal({"q": text}))
        return lm.reveal(outside[0]["q"].replace("Hello", "Hola"))

    outside = []
    model = ScriptedModel([lambda call: tool_call("translate", text=call.text), "done"])
    result = run(agent_with(model, pseudonyms(), tools=[translate]), f"Hello {EMAIL}")
    assert outside == [{"q": model.calls[0].text}]
    assert tool_results(result)[0].text == f"Hola {EMAIL}"
