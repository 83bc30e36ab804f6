"""The clients that the tests go through: each wire, and the variants with rules of their own."""

from tests.providers.server import WIRES

CLIENTS = {
    **{wire: {"wire": wire} for wire in WIRES},
    "openai": {"wire": "openai", "name": "gpt-4o"},
    "mistral": {"wire": "openai", "name": "mistral-large", "alternates": True},
    "chained": {"wire": "responses", "name": "gpt-5.2", "use_previous_response_id": True},
    "anthropic-v1": {"wire": "anthropic", "name": "claude-opus-4-6", "output_version": "v1"},
    "bedrock-llama": {
        "wire": "bedrock",
        "name": "us.meta.llama3-3-70b-instruct-v1:0",
        "alternates": True,
        "thinks": False,
    },
    "ollama": {"wire": "ollama", "alternates": True},
}


class Client:
    """A scripted model behind one of `CLIENTS`, which reasons in each reply where it can."""

    def __init__(self, providers, kind, script, suffix="", **options):
        options = {"thinks": True, **CLIENTS[kind], **options}
        name = options.pop("name", WIRES[options["wire"]].default_name) + suffix
        self.model = providers.model(script, name, **options)
        self.requests = providers.requests_to(name)
        self.calls = providers.calls_to(name)


def turn(run, agent, text, streamed=False):
    """Run one turn, and return the state after it."""
    if not streamed:
        return run(agent, text)
    events = run.stream(agent, text, stream_mode=["messages", "values"])
    return [state for mode, state in events if mode == "values"][-1]


def can_call(call):
    return bool(call.tools) and call.settings.get("tool_choice") != "none"
