"""Does a round cost more as the history grows? CPU time added, from two starting lengths."""

import random
import time
from itertools import pairwise
from statistics import median

from langchain.agents import middleware as builtin
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

import langchain_middlewares as ours
from benchmarks.tables import header, row
from benchmarks.workload import Case, page


class LongCase(Case):
    def round_times(self, package):
        """CPU milliseconds from each tool result to the next, after the earlier rounds."""
        rng, messages = random.Random(time.time_ns()), [HumanMessage("Check the old orders.")]
        for number in range(1 - self.earlier, 1):
            call = {"name": "fetch", "args": {"number": number}, "id": str(number)}
            result = ToolMessage(page(rng, self.language), tool_call_id=str(number), name="fetch")
            messages += [AIMessage("", tool_calls=[call]), result]
        steps = self.agent(package).stream({"messages": messages}, self.arguments(0)[1])
        clocks = [time.process_time() for step in steps if "tools" in step]
        return [1000 * (end - start) for start, end in pairwise(clocks)]


def main():
    header("Messages", "Bare, ms a round", "Built-ins add", "We add")
    for length in (200, 2000):
        case = LongCase("", rounds=20, earlier=length // 2)
        packages = (None, builtin, ours)
        runs = [[median(case.round_times(package)) for package in packages] for _ in range(5)]
        bare, *stacked = map(median, zip(*runs, strict=True))
        row(f"{length:,}", bare, *(total - bare for total in stacked))


if __name__ == "__main__":
    main()
