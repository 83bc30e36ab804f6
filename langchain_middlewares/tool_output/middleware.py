"""Shape each tool result once, before the model first sees it, so the prompt cache stays warm."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from langchain.agents.middleware import ModelCallResult, ModelRequest
from langchain_core.messages import AnyMessage, ToolMessage
from langchain_core.tools import BaseTool

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.privacy import conceal
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.options import check_count
from langchain_middlewares._core.record.content import media_blocks, plain_text
from langchain_middlewares._core.tool_names import NameCheck, all_tools, name_of, names_option
from langchain_middlewares._core.view.context import EDITED, PLAN, ResultShaper
from langchain_middlewares._core.view.excerpts import Content, with_text
from langchain_middlewares._core.view.growing import folded, last_reply
from langchain_middlewares._core.view.recall import RECALL_TOOL, recall_tool
from langchain_middlewares._core.view.repair import with_valid_history
from langchain_middlewares.base import IO, ModelHandler
from langchain_middlewares.tool_output.compact_json import compact
from langchain_middlewares.tool_output.preview import exceeds, preview
from langchain_middlewares.tool_output.repeats import without_repeats

# A model edits by exact text. Each also matches after a server's prefix, as in `local__bash`.
_EXACT_TOOLS = (
    *("*shell*", "*bash*", "*terminal*", "*command*", "*process*", "sh", "exec*", "run_*"),
    *("*file*", "*edit*", "*patch*", "*grep*", "read*", "view*", "cat", "head", "tail", "*diff"),
)
_SMALLEST_PREVIEW = 100
_QUICK_CHARACTERS = 1_000


class _Shaped(NamedTuple):
    original: Content
    shown: Content


class ToolOutputMiddleware(ResultShaper):
    """Shows the model compact JSON, a preview of a long result, and a repeated result once.

    State keeps each result as its tool returned it. The model reads the rest of a long one with
    the `recall_tool_result` tool.

    Args:
        max_tokens: A result with more tokens than this is shown as a preview.
        preview_tokens: The most that a preview takes. By default, half of `max_tokens`.
        exact_tools: More tools whose output is never reformatted, beside the shell and file tools.
            A name may hold wildcards, as in `"git_*"`.
        exclude_tools: Tools whose results are always shown as they are.
    """

    def __init__(
        self,
        *,
        max_tokens: int = 4_000,
        preview_tokens: int | None = None,
        exact_tools: Sequence[str | BaseTool] = (),
        exclude_tools: Sequence[str | BaseTool] = (),
    ) -> None:
        super().__init__()
        check_count("max_tokens", max_tokens, 2 * _SMALLEST_PREVIEW)
        check_count("preview_tokens", preview_tokens, _SMALLEST_PREVIEW, optional=True)
        self.max_tokens = max_tokens
        self.preview_tokens = preview_tokens or max_tokens // 2
        if self.preview_tokens > max_tokens:
            raise ValueError(f"preview_tokens must be at most max_tokens ({max_tokens}).")
        self.exact_tools = names_option("exact_tools", exact_tools)
        self.exclude_tools = names_option("exclude_tools", exclude_tools)
        self.tools = [recall_tool()]
        self._check_names = NameCheck(self.name, "exclude_tools", self.exclude_tools)

    def is_exact(self, tool_name: str) -> bool:
        """Whether this tool's output must keep its own spacing. By default, its name decides."""
        name = tool_name.lower()
        for pattern in (*_EXACT_TOOLS, *map(str.lower, self.exact_tools)):
            if fnmatchcase(name, pattern) or fnmatchcase(name, f"*[-_.]{pattern}"):
                return True
        return False

    def reformat(self, text: str) -> str:
        """Return `text` in fewer tokens and with no loss. It must give the same each time."""
        return compact(text)

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Send the request with its results shaped."""
        self._check_names(all_tools(request))
        request = with_valid_history(request)
        return await handler(request.override(messages=await self._shape(request.messages, io)))

    async def _shape(self, messages: list[AnyMessage], io: IO) -> list[AnyMessage]:
        work = partial(folded, messages, list[AnyMessage](), self._extend)
        return work() if self._is_quick(messages) else await io.offload(work)

    def _is_quick(self, messages: list[AnyMessage]) -> bool:
        """Whether all that is new is short enough to shape on an event loop."""
        known = self._known()
        for message in messages[last_reply(messages) if known else 0 :]:
            is_new = message.type == "tool" and message.id not in known
            if is_new and len(plain_text(message)) > _QUICK_CHARACTERS:
                return False
        return True

    def _known(self) -> dict[str | None, _Shaped]:
        return current_step().invocation.note(dict, self)

    def _extend(self, earlier: list[AnyMessage], messages: list[AnyMessage]) -> list[AnyMessage]:
        shown = list(earlier)
        names: dict[str | None, str] = {}
        for message in messages:
            if message.type == "ai":
                names = {call["id"]: call["name"] for call in message.tool_calls}
            elif message.type == "tool":
                message = self._shaped(message, message.name or names.get(message.tool_call_id, ""))
            shown.append(message)
        return shown

    def _shaped(self, result: ToolMessage, tool_name: str) -> ToolMessage:
        if not result.id or self._is_left_alone(result, tool_name):
            return result
        known = self._known()
        if result.id not in known or result.content not in known[result.id]:
            known[result.id] = _Shaped(result.content, self._content(result, tool_name))
        shown = known[result.id].shown
        return result if shown == result.content else result.model_copy(update={"content": shown})

    def _is_left_alone(self, result: ToolMessage, tool_name: str | None) -> bool:
        is_marked = EDITED in result.response_metadata or PLAN in result.response_metadata
        return is_marked or tool_name == RECALL_TOOL or tool_name in self.exclude_tools

    def _content(self, result: ToolMessage, tool_name: str) -> Content:
        is_exact = self.is_exact(tool_name)
        if is_exact and not exceeds(plain_text(result), self.max_tokens):
            return result.content
        # Concealed first: a cut splits values, and rows part them from their telltale keys.
        [safe] = conceal([result])
        shown = safe
        if not is_exact:
            shown = safe.model_copy(update={"content": self._reformatted(safe.content)})
        is_reformatted = shown.content != safe.content
        text = plain_text(shown)
        if exceeds(text, self.max_tokens):
            if result.id in _newest_ids():
                emit(self.name, "previewed", tool=tool_name, characters=len(text))
            text = preview(result, text, self.preview_tokens, is_reformatted=is_reformatted)
            return with_text(safe, text)
        return shown.content if is_reformatted else result.content

    def _reformatted(self, content: Content) -> Content:
        if isinstance(content, str):
            return self.reformat(content)
        blocks: list[str | dict[str, Any]] = []
        for block in content:
            if isinstance(block, str):
                block = self.reformat(block)
            elif block.get("type") == "text":
                block = {**block, "text": self.reformat(block["text"])}
            blocks.append(block)
        return blocks

    def _last_view(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """Only now is it known which results are still in view."""
        tools = request.tools
        if list(map(name_of, tools[:2])) == [RECALL_TOOL] and not self._known():
            tools = []  # With no other tool there is nothing to recall.
        messages = without_repeats(request.messages, self._text_to_compare)
        return request.override(messages=messages, tools=tools)

    def _text_to_compare(self, result: ToolMessage) -> str | None:
        if self._is_left_alone(result, result.name) or media_blocks(result):
            return None
        shaped = self._known().get(result.id)
        if shaped and shaped.shown == result.content:  # Previews differ in their refs.
            result = result.model_copy(update={"content": shaped.original})
        return plain_text(result)


def _newest_ids() -> list[str | None]:
    """Return the ids of what the model has yet to see. The rest has had its event."""
    history = current_step().state["messages"]
    return [message.id for message in history[last_reply(history) :]]
