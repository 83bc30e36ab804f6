"""What `grep_search` finds, and what it says of the rest."""

import logging
import os
import unicodedata

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain_core.utils.function_calling import convert_to_openai_function

from langchain_middlewares import FilesystemFileSearchMiddleware
from langchain_middlewares.file_search import pattern
from langchain_middlewares.testing import ScriptedModel
from tests.support import assert_takes_arguments_of, loop_nodes

NONE = "No matches found"


def test_is_a_drop_in(files):
    assert_takes_arguments_of(files.kind, langchain.FilesystemFileSearchMiddleware)
    files.write({"a.py": "x = 1\ny = x\n", "a/b.py": "x x\n", "a-b.md": "x\n"})
    for age, name in enumerate(["a/b.py", "a-b.md", "a.py"]):
        os.utime(files.root / name, (1000 - age, 1000 - age))
    ours = files.kind(root_path=files.root)
    theirs = langchain.FilesystemFileSearchMiddleware(root_path=files.root, use_ripgrep=False)
    assert ours.name == theirs.name
    assert loop_nodes(create_agent(ScriptedModel([]), middleware=[ours])) == []
    for a, b in zip(
        *(map(convert_to_openai_function, m.tools) for m in (ours, theirs)), strict=True
    ):
        assert (a["name"], a["parameters"]) == (b["name"], b["parameters"])
    calls = [("glob_search", {"pattern": p}) for p in ("**/*", "*.py", "*.rs")]
    for mode in ("files_with_matches", "content", "count"):
        calls += [("grep_search", {"pattern": p, "output_mode": mode}) for p in ("x", "z")]
    for tool, args in calls:
        assert files.answer(tool, **args) == getattr(theirs, tool).invoke(args)


def test_patterns_that_ripgrep_would_refuse_or_misread(texts):
    lines = ["foobar", "var x interface{}", 'f"{e}"', "aa-aa", "--force", "MiXed", "foo baz"]
    texts.write({"a.txt": "\n".join(lines)})
    cases = ["foo(?=bar)", "interface{}", '"{e}"', r"(a+)-\1", "--force", "(?i)mixed", r"(?<= )baz"]
    for number, (regex, line) in enumerate(zip(cases, lines, strict=True), 1):
        assert texts.grep(regex, output_mode="content") == f"/a.txt:{number}:{line}"


def test_include_and_path_choose_the_files(texts):
    names = ["a.py", "app/[...slug]/page.tsx", "src/b.py", "src/c.ts", "src/deep/d.py", "~x..y"]
    texts.write(dict.fromkeys(names, "hit"))
    cases = [
        ({"include": "src/*.py"}, [2]),
        ({"include": "*.py"}, [0, 2, 4]),
        ({"include": "*.{ts,tsx}"}, [1, 3]),
        ({"include": "*.ts, *.tsx"}, [1, 3]),
        ({"include": "!*.py"}, [1, 3, 5]),
        ({"include": "!src"}, [0, 1, 5]),
        ({"include": "src/*.py", "path": "/src"}, [2]),
        ({"include": "deep/*", "path": "src"}, [4]),
        ({"include": ""}, range(6)),
        ({"path": "/app/[...slug]"}, [1]),
        ({"path": "/src/b.py"}, [2]),
        ({"path": "src\\deep\\"}, [4]),
        ({"path": str(texts.root / "src/deep")}, [4]),
        ({"path": "src/../~x..y"}, [5]),
        ({"path": "."}, range(6)),
    ]
    for args, found in cases:
        assert texts.grep("hit", **args) == "\n".join(f"/{names[n]}" for n in found), args


def test_bad_arguments_name_their_cause(files):
    files.write({"a.txt": "x"})
    cases = [
        ({"pattern": "foo("}, "Invalid regex pattern: missing )"),
        ({"pattern": "a" * 10_001}, "longer than 10000"),
        ({"pattern": "((a{999}){999}){999}"}, "repeat counts are too large"),
        ({"pattern": "(" * 4000 + ")" * 4000}, "Invalid regex pattern"),
        ({"include": "*.{py"}, "Invalid include pattern: its braces"),
        ({"path": "/missing"}, "No such file or directory: /missing"),
        ({"path": "**"}, "`path` takes no wildcards"),
        ({"path": "/a.txt/b"}, "No such file or directory"),
        ({"path": "../"}, "Path outside root directory"),
        ({"path": "a\0b"}, "not a usable path"),
        ({"path": "a/" * 50_000}, "longer than 4096"),
        ({"output_mode": "lines"}, "output_mode"),
        ({"pattern": None}, "pattern"),
    ]
    for args, cause in cases:
        assert cause in files.error("grep_search", **{"pattern": "x", **args})


def test_a_pattern_with_a_line_break_is_explained(files):
    files.write({"a.txt": "a\nb\n"})
    assert "one at a time" in files.grep(r"a\nb")


def test_files_as_people_save_them(texts):
    text = "# 주문 café\nimport os\n"
    saved = {
        "bom": text.encode("utf-8-sig"),
        "cr": text.replace("\n", "\r"),
        "crlf": text.replace("\n", "\r\n"),
        "nfd": unicodedata.normalize("NFD", text),
        "nul": text.replace("import", "\0import"),
        "nul-run": text + "\0" * 4000,
        "unended": text.strip(),
        "utf-16": text.replace("\n", "\r\n").encode("utf-16"),
        "utf-16-be": ("\ufeff" + text).encode("utf-16-be"),
    }
    texts.write(saved)
    for number, line in enumerate(text.splitlines(), 1):
        for form in ("NFC", "NFD"):
            found = texts.grep(unicodedata.normalize(form, f"^{line}$"), output_mode="content")
            assert found == "\n".join(f"/{name}:{number}:{line}" for name in saved)


def test_other_encodings(texts):
    texts.write({"ko": "# 주문\nimport os".encode("cp949"), "fr": "café import".encode("latin-1")})
    assert texts.grep("import") == "/fr\n/ko"
    assert texts.grep("주문") == f"{NONE}\n\n[Files skipped: 2 partly unreadable as utf-8.]"
    texts.options["encoding"] = "cp949"
    assert texts.grep("주문", path="ko", output_mode="content") == "/ko:1:# 주문"
    texts.write({"wide": "import 주문".encode("utf-16")})
    texts.options["encoding"] = "UTF16"
    assert texts.grep("import 주문", path="wide") == "/wide"


def test_skipped_files_are_counted(texts):
    texts.options["max_file_size_mb"] = 1 / 1024
    texts.write({"fits": "hit".ljust(1024), "x/large": "hit".ljust(1025), "empty": ""})
    texts.write(
        {"image": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1hit\0", "wide": "a hit".encode("utf-16-le")}
    )
    note = "\n\n[Files skipped: 2 binary or not utf-8; 1 too large.]"
    assert texts.grep("hit") == "/fits" + note
    if texts.options["use_ripgrep"]:  # It has read the large file, and ruled it out.
        note = note.replace("; 1 too large", "")
    assert texts.grep("miss") == NONE + note


def test_answers_are_capped(texts, caplog):
    caplog.set_level(logging.INFO, "langchain_middlewares")
    texts.write({f"{n:03}": "hit\n" * 3 for n in range(300)})
    for mode in ("files_with_matches", "content", "count"):
        *found, _, note = texts.grep("hit", output_mode=mode).split("\n")
        assert len(found) == 200 and found[0].startswith("/000")
        assert "only the first 200" in note and "Narrow the search" in note
    assert [record.event for record in caplog.records] == ["capped results"] * 3
    texts.options["max_results"] = 300
    assert texts.grep("hit").endswith("/299")


def test_a_minified_line_is_cut_around_its_match(texts):
    texts.write({"app.js": "a;" * 1_000_000 + "needle()" + "b;" * 1_000_000})
    answer = texts.grep("needle", output_mode="content")
    assert len(answer) < 400 and "a;needle()b;" in answer and answer.endswith("... [line cut]")


def test_a_runaway_pattern_is_stopped(texts, monkeypatch):
    monkeypatch.setattr(pattern, "_SECONDS_A_LINE", 0.05)
    texts.write({"a": "aa:", "b": "a" * 40 + "!", "c": "a" * 100 + "!:"})
    assert texts.grep(r"^(\w+\s*)+:", path="b") == NONE
    assert "Simplify it" in texts.error("grep_search", pattern=r"^(a|aa)+:", path="c")
    assert texts.grep(r"^(a|aa)+:").startswith("/a\n\n[These results are incomplete.")


def test_a_search_has_a_time_limit(texts):
    texts.options["timeout"] = 0.001
    texts.write({"a": "line\n" * 500_000})
    assert "ran out of time" in texts.error("grep_search", pattern=r"(?=\d)")


def test_a_ripgrep_that_fails_changes_nothing(files, tmp_path, monkeypatch, need):
    need(os.name == "posix", "a POSIX shell")
    (tmp_path / "rg").write_text(f"#!/bin/sh\n: > {tmp_path}/ran; exit 2\n")
    (tmp_path / "rg").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    files.write({"z": "hit", **dict.fromkeys("abcdefghij", "miss")})
    assert files.grep("hit") == "/z" and (tmp_path / "ran").exists()


def test_overrides_take_effect(texts):
    class Custom(FilesystemFileSearchMiddleware):
        def allows(self, path):
            return path != "/private"

        def format_line(self, path, number, line, column):
            return f"{path}@{number},{column}"

    texts.kind = Custom
    texts.write({"a": "a hit", "private/b": "hit"})
    (texts.root / "link").symlink_to("private/b")
    assert texts.grep("hit", output_mode="content") == "/a@1,2"
    assert "excluded" in texts.error("grep_search", pattern="hit", path="/private/b")


@pytest.mark.parametrize(
    "options",
    [
        {"root_path": __file__},
        {"encoding": "korean-ish"},
        {"encoding": "base64"},
        {"max_results": 0},
        {"max_file_size_mb": "10"},
        {"timeout": 0},
        {"include_secrets": "false"},
    ],
)
def test_a_wrong_option_fails_in_the_constructor(tmp_path, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        FilesystemFileSearchMiddleware(**{"root_path": tmp_path, **options})
