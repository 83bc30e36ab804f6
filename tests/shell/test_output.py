"""Caps, order, decoding and redaction."""

import random
import tracemalloc

import pytest

from langchain_middlewares.shell import RedactionRule
from langchain_middlewares.shell.output import DEFAULT_MAX_BYTES, Output
from langchain_middlewares.shell.redaction import resolve_rules

GAP = "[... output omitted ...]"
EMAIL = [RedactionRule("email")]
KEY = RedactionRule("key", detector=r"(?s)BEGIN KEY.*?END KEY")


def render(data, lines=100, size=None, rules=(), chunk=4096):
    output = Output(lines, size)
    for start in range(0, len(data), chunk):
        output.streams[0].add(data[start : start + chunk])
    return output.render(resolve_rules(rules))


def test_head_and_tail_are_kept(terminal):
    result = terminal(limits={"max_output_lines": 4})("seq 1000; echo FAILED")
    assert result.content == (
        f"1\n2\n{GAP}\n1000\nFAILED\n\n... Output truncated at 4 lines (observed 1001)."
    )
    assert result.artifact["truncated_by_lines"] and not result.artifact["truncated_by_bytes"]


def test_floods_take_bounded_memory(terminal):
    line, endless = terminal(), terminal(limits={"command_timeout": 0.3})
    line("true")
    tracemalloc.start()
    try:
        long = line("printf A; head -c 50000000 /dev/zero | tr '\\0' x; echo FAILED")
        flood = endless("yes")
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    assert long.content.startswith("Axxx") and "xxxFAILED" in long.content
    assert len(long.content) < DEFAULT_MAX_BYTES + 200
    assert long.artifact["total_bytes"] == 50_000_008
    assert flood.content.splitlines().count("y") in (99, 100)  # Bash may add "Terminated".


def test_streams_keep_their_order_and_neither_hides_the_other(terminal):
    mixed, noisy = terminal().turn(
        "echo a; sleep 0.1; echo b >&2; sleep 0.1; echo c", "seq 500; echo FAILED; seq 500 >&2"
    )
    assert mixed.content == "a\n[stderr] b\nc\n"
    assert "\nFAILED\n" in noisy.content and "[stderr] 500\n" in noisy.content


def test_korean_split_across_writes_and_bytes_that_are_not_text(terminal):
    split, binary, odd_folder, after = terminal().turn(
        r"printf '\355\225'; sleep 0.1; printf '\234글\r\n'",
        r"printf 'a\377b'",
        r"mkdir $'\377' && cd $'\377'",
        "echo ok",
    )
    assert (split.content, binary.content) == ("한글\n", "a\ufffdb")
    assert (odd_folder.status, after.content) == ("success", "ok\n")


SCREENS = {
    "".join(f"\r{n}/3000 [{'#' * (n // 40):75}]" for n in range(3001)) + "\n": (
        f"3000/3000 [{'#' * 75}]\n"
    ),
    "내려받는 중 10%\r\x1b[K끝\r\n": "끝\n",
    "abcdef\rxy\n": "xycdef\n",
    "wait |\b/\b-\bok\x07": "wait ok",
    "\x1b[1;31mred\x1b[0m\x1b(B \x1b[?25lplain\x1b[2J\x1b[H": "red plain",
    "\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\ \x1b]0;title\x07": "link ",
    "top\na 0\nb 0\n" + "".join(f"\x1b[2A\x1b[2Ka {n}\n\x1b[2Kb {n}\n" for n in range(999)): (
        "top\na 998\nb 998\n"
    ),
    "one\ntwo\nthree\x1b[1F\x1b[Jend\x1b[1GE": "one\nEnd",
    "a\0b\0\tc\x1fd": "a␀b␀\tc\x1fd",
}


@pytest.mark.parametrize("chunk", [1, 7, 65536])
def test_output_is_shown_as_a_terminal_would_leave_it(chunk):
    for written, shown in SCREENS.items():
        text, facts = render(written.encode(), chunk=max(chunk, len(written) // 2000))
        assert text == shown
        assert facts["total_lines"] == len(shown.splitlines())


def test_no_control_code_reaches_a_result_however_the_output_is_split():
    rng = random.Random(3)
    parts = ["a", "한", "\n", "\r", "\b", "\0", "\x1b[A", "\x1b[3C", "\x1b[K", "\x1b[J", "\x1b[31m"]
    for _ in range(300):
        data = "".join(rng.choices(parts, k=30)).encode()
        assert render(data, chunk=rng.randint(1, 9))[0] == render(data)[0]
        noise = bytes(rng.choices(b"\x1b[]0;9AJK\r\n\0\x07\xff", k=60))
        assert not {"\0", "\x1b", "\r"} & set(render(noise, chunk=rng.randint(1, 60))[0])


def test_colours_hide_nothing_from_the_rules(terminal):
    result = terminal(redaction_rules=EMAIL)("echo kim@example.com | grep --color=always example")
    assert result.content == "[REDACTED_EMAIL]\n"


def test_any_output_is_cut_to_a_true_head_and_tail():
    rng = random.Random(1)
    for _ in range(200):
        alphabet = rng.choice(["a한😀\n", "한글" * 50 + "\n", "한"])
        text = "".join(rng.choices(alphabet, k=rng.choice([0, 3, 40, 900, 30_000]))) + "."
        lines, size = rng.choice([1, 2, 7, 100]), rng.choice([1, 10, 101, 5000])
        shown, facts = render(text.encode(), lines, size, chunk=rng.choice([97, 4096]))
        assert facts["total_lines"] == text.count("\n") + 1
        if facts["total_lines"] <= lines and len(text.encode()) <= size:
            assert shown == text
            continue
        head, tail = shown.split("\n\n... Output truncated")[0].split(GAP + "\n")
        head = head.removesuffix("\n")
        assert text.startswith(head) and text.endswith(tail) and tail
        assert len((head + tail).encode()) <= size
        assert len(head.splitlines()) + len(tail.splitlines()) <= lines


def test_redaction_comes_before_the_cut(terminal):
    sh = terminal(redaction_rules=EMAIL, limits={"max_output_bytes": 40})
    result = sh("echo to: secretname@example.com $(seq 100) secretname@example.com으로 보냄")
    assert "secret" not in result.model_dump_json() and "example" not in result.content
    assert len(result.artifact["redaction_matches"]["email"]) == 2


def test_no_edge_shows_part_of_a_secret():
    rng = random.Random(2)
    for _ in range(20):
        key = "BEGIN KEY\n" + ("Z" * 63 + "\n") * rng.randint(1, 100) + "END KEY\n"
        parts = [key, "Z" * rng.randint(1, 300) + "@example.com\n", "plain\n"]
        text = "".join(rng.choices(parts, k=rng.choice([5, 300]))) + "FAILED"
        shown, _ = render(text.encode(), 10_000, rng.choice([99, 30_000]), [*EMAIL, KEY])
        assert "Z" not in shown and "FAILED" in shown


@pytest.mark.parametrize("ending", ["true", "exit 1", "sleep 100"])
def test_redaction_and_blocking_however_the_command_ends(terminal, ending):
    command = f"echo BEGIN KEY >&2; echo out; echo END KEY kim@example.com >&2; {ending}"
    limits = {"command_timeout": 0.3 if "sleep" in ending else 30}
    redacted = terminal(redaction_rules=[KEY, *EMAIL], limits=limits)(command)
    assert "[stderr] [REDACTED_KEY] [REDACTED_EMAIL]" in redacted.content
    blocked = terminal(redaction_rules=[RedactionRule("email", "block")], limits=limits)(command)
    assert "Output blocked: detected email." in blocked.content and blocked.status == "error"
    assert "kim@" not in blocked.model_dump_json()
