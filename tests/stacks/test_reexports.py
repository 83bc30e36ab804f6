"""The classes that we only re-export work inside our stacks."""

import pytest
from langchain.tools import tool
from langchain_core.exceptions import ModelRefusalError
from langchain_core.messages import AIMessage

import langchain_middlewares as lm
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.decisions import ScriptedDecisions
from tests.support import decide, tool_results

pytestmark = pytest.mark.filterwarnings("ignore:.*in beta")

REQUEST = "Write to kim@example.com"


def address_in(call):
    return next(m for m in call.messages if m.type == "human").text.split()[-1]


def mailer(sent):
    @tool
    def send_email(to: str) -> str:
        """Send an email."""
        sent.append(to)
        return f"Sent to {to}"

    return send_email


def guarded(model, *others):
    stack = lm.production_stack(model, approve=["send_email"])
    return [*others, *stack, lm.BudgetMiddleware(run_tokens=10_000)]


@pytest.mark.parametrize("loading", ["bind", "dispatch"])
def test_a_tool_that_was_searched_for_is_guarded(run, shop, order, loading, caplog):
    def send(call):
        if loading == "dispatch":
            return tool_call("call_tool", name="send_email", arguments={"to": address_in(call)})
        return tool_call("send_email", to=address_in(call))

    sent, model = [], ScriptedModel([tool_call("tool_search", query="email"), send, send, "done"])
    search = lm.ToolSearchMiddleware(searchable_tools=["send_email"], loading=loading)
    limit = lm.ToolCallLimitMiddleware(tool_name="send_email", run_limit=1)
    agent = shop.agent(model, *order(guarded(model, search, limit)), tools=[mailer(sent)])
    (pause,) = run(agent, REQUEST)["__interrupt__"]
    assert pause.value["action_requests"][0]["args"] == {"to": "kim@example.com"}
    assert sent == []
    result = run(agent, decide("approve"))
    if "__interrupt__" in result:  # An outer hook named the tool only after the limit had looked.
        result = run(agent, decide("approve"))
    assert sent == ["kim@example.com"]
    assert "unknown tool" not in caplog.text
    assert [message.status for message in tool_results(result)] == ["success", "success", "error"]
    assert not any("kim@" in repr(call.messages) for call in model.calls)


def test_a_routed_and_judged_run_is_concealed_and_charged(run, shop, order):
    script = [lambda call: tool_call("send_email", to=address_in(call)), "done"]
    sent, chosen = [], ScriptedModel(script, count_tokens=lambda _: 50)
    classifier = ScriptedDecisions(model="judge")
    router = lm.ModelRouterMiddleware(
        choices={"small": lm.ModelChoice(model=chosen, criteria="Anything")},
        instructions="Pick one.",
        classifier=lm.concealed(classifier),
    )
    auto = lm.AutoModeMiddleware(tools=["send_email"], classifier=lm.concealed(classifier))
    unused = ScriptedModel([])
    agent = shop.agent(unused, *order(guarded(unused, router, auto)), tools=[mailer(sent)])
    run(agent, REQUEST)
    result = run(agent, decide("approve"))
    assert sent == ["kim@example.com"]
    assert result["run_spend"]["tokens"] == 200 + 7 * len(classifier.seen)
    assert len(classifier.seen) >= 2
    assert "kim@" not in repr([classifier.seen, [call.messages for call in chosen.calls]])


def test_a_refusal_is_charged_and_goes_to_the_fallback_with_no_retry(run, shop):
    refusal = AIMessage([{"type": "refusal", "refusal": "No."}])
    model = ScriptedModel([refusal] * 2, count_tokens=lambda _: 50)
    spare = ScriptedModel(["Yes."], count_tokens=lambda _: 50)
    inner = [lm.BudgetMiddleware(run_tokens=999), lm.ModelRefusalMiddleware()]
    result = run(shop.agent(model, *lm.production_stack(model, fallback=spare), *inner), "go")
    assert (result["messages"][-1].text, result["run_spend"]["tokens"]) == ("Yes.", 200)
    with pytest.raises(ModelRefusalError):
        run(shop.agent(model, *lm.production_stack(model), *inner), "go")
