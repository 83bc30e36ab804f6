"""What a new process pays: our import, and a first call under `production_stack`."""

import compileall
import json
import subprocess
import sys
from statistics import median

import langchain_middlewares

PROGRAM = """
import time
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel

def first_call(make_stack):
    started = time.process_time()
    model = GenericFakeChatModel(messages=iter(["Done."]))
    agent = create_agent(model, middleware=make_stack(model))
    agent.invoke({"messages": "I am Kim Minsu: kim@example.com, 010-7788-1020, 4111111111111111"})
    return time.process_time() - started

first_call(lambda model: [])
started = time.process_time()
import langchain_middlewares
imported = time.process_time() - started
print([imported, first_call(langchain_middlewares.production_stack)])
"""


def main():
    compileall.compile_dir(langchain_middlewares.__path__[0], quiet=1)  # As an installer does.
    runs = [json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM])) for _ in range(7)]
    imported, called = (1000 * median(seconds) for seconds in zip(*runs, strict=True))
    print(f"The import takes {imported:.0f} ms, and the first call {called:.0f} ms.")


if __name__ == "__main__":
    main()
