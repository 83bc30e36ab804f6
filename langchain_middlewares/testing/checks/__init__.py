"""The conformance checks. Each takes a `Bench` and yields the faults that it finds."""

from collections.abc import Callable, Iterator

from langchain_middlewares.testing.bench import Bench
from langchain_middlewares.testing.checks import conduct, jumps, order, state

Check = Callable[[Bench], Iterator[str]]

CHECKS: tuple[Check, ...] = (
    order.completes_a_run,
    order.hook_order,
    order.hook_counts,
    state.schemas_merge,
    state.tools_merge,
    state.neighbour_keys_survive,
    state.returned_keys_are_declared,
    state.private_keys_stay_private,
    state.parallel_calls_do_not_collide,
    state.state_survives_resume,
    conduct.sync_and_async_agree,
    jumps.jumps_are_declared,
    conduct.interrupts_pass_through,
    conduct.cancellation_passes_through,
    conduct.history_stays_valid,
    conduct.inputs_are_not_mutated,
    conduct.threads_are_isolated,
    conduct.side_calls_stay_out_of_stream,
    conduct.side_calls_are_concealed,
    conduct.handles_block_content,
    conduct.handles_command_results,
)
