import json
import subprocess
import time

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.support import tool_results

FAIL = {"fail": True}
LOST = "session was lost"
SECRET = "hunter2"


def ask(*steps):
    """A user's message. A step is a command, a call's arguments, or a list of parallel ones."""
    return {"messages": [{"role": "user", "content": json.dumps(steps)}]}


def follow_orders(call):
    start = max(n for n, message in enumerate(call.messages) if message.type == "human")
    steps = json.loads(call.messages[start].text)
    done = sum(message.type == "ai" for message in call.messages[start:])
    if done == len(steps):
        return "done"
    if steps[done] == FAIL:
        return ConnectionError("the model is down")
    return [_call(s) for s in (steps[done] if isinstance(steps[done], list) else [steps[done]])]


def _call(step):
    arguments = {"command": step} if isinstance(step, str) else dict(step)
    return tool_call(arguments.pop("tool", "shell"), **arguments)


class Terminal:
    """An agent whose model runs the commands that it is given, in one turn."""

    def __init__(self, run, shell, before=(), after=(), tools=(), checkpointer=True):
        self.run, self.shell = run, shell
        self.model = ScriptedModel(follow_orders)
        self.saver = InMemorySaver() if checkpointer is True else checkpointer
        self.agent = create_agent(
            self.model, tools, middleware=[*before, shell, *after], checkpointer=self.saver
        )

    def turn(self, *steps, thread="main"):
        messages = self.run(self.agent, ask(*steps), thread)["messages"]
        assert isinstance(messages[-1], AIMessage)
        start = max(n for n, message in enumerate(messages) if message.type == "human")
        return tool_results({"messages": messages[start:]})

    def __call__(self, step, thread="main"):
        (result,) = self.turn(step, thread=thread)
        return result


def briefly(command):
    """A call that is meant to time out."""
    return {"command": command, "timeout": 0.3}


def pid_in(result):
    return result.content.split()[0]


def is_running(pid):
    listed = subprocess.run(["ps", "-o", "stat=", "-p", str(int(pid))], capture_output=True)
    return listed.stdout.strip()[:1] not in (b"", b"Z")


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def written(path):
    """Wait for a command to write a line to `path`, and return it."""
    eventually(lambda: path.exists() and path.read_text().endswith("\n"))
    return path.read_text().strip()
