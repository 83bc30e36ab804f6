"""Which files the two tools see."""

import os
import sys
import unicodedata

import pytest

NONE = ["No files found"]
KEY = "-----BEGIN RSA PRIVATE KEY-----\n" + "A" * 64


def test_globs(files):
    names = ["a.py", "app/[id].tsx", "app/i.tsx", "src/b.py", "src/c.ts", "src/deep/d.py"]
    files.write(dict.fromkeys(names, ""))
    cases = [
        ("*.py", "/", [0]),
        ("**/*.{py,ts}", "/", [0, 3, 4, 5]),
        ("src/**", "/", [3, 4, 5]),
        ("src/", "/", [3, 4, 5]),
        ("/src/*.py", "/", [3]),
        ("/src/*.py", "/src", [3]),
        ("./src\\deep\\*.py", "/", [5]),
        (f"{files.root}/src/*.py", "/", [3]),
        ("**/**/?.py", "src", [3, 5]),
        ("*.py", "/src/b.py", [3]),
        ("app/[id].tsx", "/", [1, 2]),
        (r"app/\[id\].tsx", "/", [1]),
    ]
    for pattern, path, found in cases:
        assert files.glob(pattern, path=path) == [f"/{names[n]}" for n in found], pattern
    assert files.glob("*.rs") == NONE


def test_a_bad_glob_names_its_cause(files):
    cases = {"": "1 to 1000", "../*": "'..'", "{a": "balanced", "{1..999}": "more than 256"}
    for pattern, cause in cases.items():
        assert cause in files.error("glob_search", pattern=pattern)
    assert "No such file" in files.error("glob_search", pattern="*", path="missing")


def test_a_capped_glob_keeps_the_newest(files):
    files.options["max_results"] = 2
    files.write(dict.fromkeys("abc", ""))
    for changed, name in enumerate("acb", 1000):
        os.utime(files.root / name, (changed, changed))
    answer = files.answer("glob_search", pattern="*")
    assert answer.startswith("/b\n/c\n\n[Showing the newest 2 of 3 results. Narrow")


def test_korean_names_match_in_either_normal_form(files):
    saved = unicodedata.normalize("NFD", "문서/보고서.txt")
    files.write({saved: "hit"})
    assert files.glob("문서/보고*") == files.glob("*", path="/문서") == [f"/{saved}"]
    assert files.grep("hit", include="보고서.*") == f"/{saved}"


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux file names")
def test_odd_names_stay_on_their_line_and_a_pipe_is_not_read(texts):
    texts.write({"-a b": "hit", "line\nbreak": "hit", os.fsdecode(b"\xff"): "hit"})
    os.mkfifo(texts.root / "pipe")
    assert texts.grep("hit").split("\n") == ["/-a b", r"/line\nbreak", r"/\udcff"]


def test_secrets_are_left_out_whatever_is_asked(texts):
    secrets = [".env", "api/.ENV.local", ".git/config", ".ssh/config", "id_ed25519", "tls/a.pem"]
    seen = ["/.env.example", "/.github/ci.yml"]
    texts.write(dict.fromkeys([*secrets, *(name[1:] for name in seen)], "hit"))
    (texts.root / "innocent").symlink_to(".env")
    assert texts.glob("**") == texts.grep("hit").split("\n") == seen
    for name in [*secrets, "innocent"]:
        assert texts.glob(name) == NONE
        assert texts.grep("hit", include=name) == "No matches found"
        assert "secret" in texts.error("grep_search", pattern="hit", path=name)
    texts.options["include_secrets"] = True
    assert len(texts.grep("hit").split("\n")) == len(secrets) + 2
    assert texts.grep("hit", include="innocent") == "/innocent"


def test_a_private_key_is_left_out_under_any_name(texts):
    texts.write({"deploy": KEY, "account.json": KEY.replace("\n", "\\n")})
    texts.write({"wide": KEY.encode("utf-16"), "with-nul": KEY.replace("KEY", "K\0EY")})
    texts.write({"parser.py": 'HEADER = "-----BEGIN PRIVATE KEY-----"'})
    note = "\n\n[Files skipped: 4 with a private key.]"
    assert texts.grep("A") == "/parser.py" + note
    assert texts.grep("AAA") == texts.grep("AAB") == "No matches found" + note  # No guessing it.


def test_ignored_files_are_left_out_with_or_without_git(texts):
    texts.write({".gitignore": "\ufeffbuild/\r\n*.log\r\n!keep.log\r\n", "src/.ignore": "/gen.py"})
    texts.write(
        dict.fromkeys(["build/a", "a.log", "keep.log", "src/gen.py", "src/x/gen.py"], "hit")
    )
    assert texts.grep("hit") == "/keep.log\n/src/x/gen.py"
    assert texts.grep("hit", include="*.log") == "/keep.log"
    assert texts.grep("hit", path="src") == "/src/x/gen.py"
    assert "ignored" in texts.error("grep_search", pattern="hit", path="build")
    texts.options["include_ignored"] = True
    assert len(texts.grep("hit").split("\n")) == 5


def test_an_ignored_file_that_is_named_is_said_to_be_ignored(texts):
    texts.write({".gitignore": "dist\n.env\n".encode("utf-16"), "a": "hit"})
    texts.write({"dist/app.js": "hit", "dist/.env": "hit", ".env": "hit"})
    note = "\n\n[Only ignored files have such a name, for example /dist/app.js.]"
    for name in ("dist/app.js", "/dist/*.js", "dist/**", "**/app.js"):
        assert texts.answer("glob_search", pattern=name) == NONE[0] + note
        assert texts.grep("hit", include=name) == "No matches found" + note
    assert "it is ignored" in texts.error("grep_search", pattern="hit", path="dist/app.js")
    for name in ("dist/other.js", "**/.env"):
        assert texts.glob(name) == NONE


def test_ignore_files_above_the_root_do_not_count(texts, tmp_path):
    (tmp_path / ".gitignore").write_text("*")
    (tmp_path / ".ignore").write_text("*")
    texts.write({"src/a": "miss", "src/b/c": "hit"})
    assert texts.grep("hit") == texts.grep("hit", path="src") == "/src/b/c"


def test_a_class_matches_no_slash_and_a_runaway_glob_is_stopped(files):
    files.write({"test/a.py": "", "tests.py": "", "x/" + "a" * 250: ""})
    assert files.glob("**/test[!_]*.py") == ["/tests.py"]
    assert "fewer `*`" in files.error("glob_search", pattern="x/" + "*?" * 190 + "[bc]")


def test_links_never_leave_the_root(texts, tmp_path):
    (outside := tmp_path / "root-too").mkdir()
    (outside / "a").write_text("hit")
    texts.write({"src/a": "hit"})
    links = {
        "out": outside,
        "file": outside / "a",
        "src/up": "../..",
        "broken": "x",
        "loop": "loop",
    }
    for name, target in links.items():
        (texts.root / name).symlink_to(target)
    assert texts.glob("**") == texts.glob("*/*") == [texts.grep("hit")] == ["/src/a"]
    for path in ("out", "file", "out/a", "src/up", "src/up/root-too", "../root-too"):
        assert "outside root" in texts.error("grep_search", pattern="hit", path=path)
    assert texts.error("glob_search", pattern="*", path="loop")


def test_links_inside_the_root_are_followed_and_nothing_is_listed_twice(texts):
    texts.write({"src/a": "hit"})
    for name, target in {"lib": "src", "b": "src/a", "src/again": "."}.items():
        (texts.root / name).symlink_to(target)
    assert texts.glob("**") == ["/b", "/src/a"]
    assert texts.grep("hit") == "/src/a"
    assert texts.glob("lib/*") == texts.glob("*/a") == texts.glob("*", path="lib") == ["/src/a"]


def test_a_narrow_search_reads_links_to_files_beyond_it(texts):
    texts.write({"docs/a.md": "miss", "docs/z/b.md": "miss", "src/notes": "hit"})
    (texts.root / "docs/z/link.md").symlink_to("../../src/notes")
    (texts.root / "docs/z/lib").symlink_to("../../src")
    assert texts.grep("hit", path="docs") == texts.grep("hit", include="*.md") == "/docs/z/link.md"
    assert texts.grep("hit", path="docs", include="{a.md,z/lib/*}") == "/src/notes"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("replaced", ["a", "a/f"])
def test_a_link_made_during_the_search_does_not_leave_the_root(texts, tmp_path, replaced):
    class Busy(texts.kind):
        def allows(self, path):
            if path == "/a/g":  # `/a/f` has been listed, and not yet read.
                (texts.root / replaced).rename(tmp_path / "moved")
                (texts.root / replaced).symlink_to(tmp_path / "moved")
            return path != "/a/g"

    texts.kind = Busy
    texts.write({"a/f": "hit", "a/g": "", "z/f": "hit"})
    assert texts.grep("hit") == "/z/f\n\n[Files skipped: 1 unreadable.]"
