"""Other people's hooks, which know nothing of ours and do what LangChain allows."""

from dataclasses import fields

from langchain.agents import middleware as builtin
from langchain_core.messages import HumanMessage

from tests.support import node_hook

NOTE = "The account's owner is owner@example.com."


class StepFailedError(Exception):
    pass


class Stranger(builtin.AgentMiddleware):
    """A wrap hook whose subclass changes the request, or looks at the response."""

    def before(self, request):
        return request

    def after(self, response):
        return response

    def wrap_model_call(self, request, handler):
        return self.after(handler(self.before(request)))

    async def awrap_model_call(self, request, handler):
        return self.after(await handler(self.before(request)))


class RebuildsTheRequest(Stranger):
    def before(self, request):
        parts = {field.name: getattr(request, field.name) for field in fields(request)}
        return builtin.ModelRequest(
            **{**parts, "messages": [HumanMessage(NOTE), *request.messages]}
        )


class EditsInPlace(Stranger):
    def before(self, request):
        last = request.messages[-1]
        if last.type == "human" and isinstance(last.content, str) and NOTE not in last.content:
            last.content += f" {NOTE}"
        return request


class StripsTheState(Stranger):
    def before(self, request):
        return request.override(state={"messages": request.state["messages"]})

    def wrap_tool_call(self, request, handler):
        return handler(self.before(request))

    async def awrap_tool_call(self, request, handler):
        return await handler(self.before(request))


class AsksAModel(Stranger):
    def __init__(self, model):
        self.model = model

    def before(self, request):
        self.model.invoke(NOTE)
        return request


class RaisesAfterAReply(Stranger):
    def __init__(self, replies):
        self.replies = replies

    def after(self, response):
        self.replies -= 1
        if self.replies == 0:
            raise StepFailedError
        return response


def asking_node(hook, model):
    def ask(state):
        model.invoke(f"{NOTE} Is this on topic? {state['messages'][-1].text}")

    return node_hook(hook, ask, name="asks")


def skips_the_other_starts():
    return node_hook("before_agent", lambda _: {"jump_to": "model"})
