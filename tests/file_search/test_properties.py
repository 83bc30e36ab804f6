"""Random trees and patterns, against ripgrep, `re` and git."""

import random
import re
import shutil
import subprocess
import unicodedata

import pytest

from langchain_middlewares import FilesystemFileSearchMiddleware

# The last five are letters that case folding or normalization turns into ASCII.
TEXT = [*"aabbkis;`{}.( -1", "ab", "AB", "주문", "é", "e\u0301", "\n", "\n", "\r\n", "\r", "\t"]
TEXT += [unicodedata.normalize("NFD", "주")]
TEXT += ["İ", "ı", "ſ", "\u212a", "\u037e"]
ATOMS = [*"aabbkisK;.- é", "ab", "주", r"\.", r"\(", r"\w", r"\s", r"\d", r"\x61", "[ab]", "[^a]"]
ATOMS += ["[]|)]", "{}", r"\S", r"\W", r"[^\w.]", "[a-k-]", "[가-힣]", "e", r"\u00e9"]
ANCHORS = ["^", "$", r"\b", r"\B", "^", "$", r"\A", r"\Z", "(?<=a)", "(?<!b)"]
REPEATS = [*[""] * 8, "*", "+", "?", "{2}", "{0,1}", "{,2}", "*?"]


def draw_pattern(rng, depth=2):
    def piece():
        if rng.random() < 0.1:
            return rng.choice(ANCHORS)
        if depth and rng.random() < 0.25:
            opening = rng.choice(["(", "(?:", "(?=", "(?!", "(?s:", "(", "(?:"])
            return f"{opening}{draw_pattern(rng, depth - 1)}){rng.choice(['', '', '?', '{2}'])}"
        return rng.choice(ATOMS) + rng.choice(REPEATS)

    branches = range(rng.choice([1, 1, 1, 2]))
    return "|".join("".join(piece() for _ in range(rng.randint(1, 3))) for _ in branches)


def write_texts(rng, root):
    texts = {f"{n:02}": "".join(rng.choices(TEXT, k=rng.randint(0, 12))) for n in range(60)}
    for name, text in texts.items():
        (root / name).write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
    return texts


@pytest.mark.parametrize("seed", range(2))
def test_the_answers_are_the_same_with_and_without_ripgrep(tmp_path, ripgrep, seed, monkeypatch):
    rng = random.Random(seed)
    write_texts(rng, tmp_path)
    odd = [b"ab\0", "주문 ab".encode("cp949"), "ab".encode("utf-16"), b"a\xffb", b"a\0b\0" * 9]
    odd += [b"ab PRIVATE KEY-----\n" + b"A" * 64, *(text.encode() for text in TEXT)]
    for number, content in enumerate(odd):
        (tmp_path / f"odd{number}").write_bytes(content)
    fast, plain = (
        FilesystemFileSearchMiddleware(root_path=tmp_path, use_ripgrep=use) for use in (True, False)
    )
    exit_codes, really_run = [], subprocess.run

    def spy(*args, **options):
        exit_codes.append((done := really_run(*args, **options)).returncode)
        return done

    monkeypatch.setattr(subprocess, "run", spy)
    for pattern in [*"Kkis;`İıſé", *(draw_pattern(rng) for _ in range(60))]:
        for flags in ("", "(?i)"):
            mode = rng.choice(["files_with_matches", "content", "count"])
            args = {"pattern": flags + pattern, "output_mode": mode}
            assert fast.grep_search.invoke(args) == plain.grep_search.invoke(args), args
    assert len(exit_codes) > 30 and set(exit_codes) == {0}  # It really took part.


@pytest.mark.parametrize("seed", range(3))
def test_grep_finds_the_lines_that_re_finds(tmp_path, seed):
    rng = random.Random(seed)
    lines = [
        (f"/{name}:{number}:", line)
        for name, text in write_texts(rng, tmp_path).items()
        for number, line in enumerate(unicodedata.normalize("NFC", text).splitlines(), 1)
    ]
    search = FilesystemFileSearchMiddleware(root_path=tmp_path, use_ripgrep=False, max_results=999)
    for _ in range(150):
        pattern = draw_pattern(rng)
        expected = "\n".join(place + line for place, line in lines if re.search(pattern, line))
        found = search.grep_search.invoke({"pattern": pattern, "output_mode": "content"})
        assert found == (expected or "No matches found"), pattern


def write_folders(root):
    for folder in ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/"]:
        (root / folder).mkdir(exist_ok=True)
        for name in ("x.py", "y.md", "ab"):
            (root / folder / name).write_text("hit")


def draw_rule(rng):
    parts = ["a", "b", "*", "**", "*.py", "?.md", "[ab]", "[!a]*", "a*", "x.py"]
    body = "/".join(rng.choices(parts, k=rng.randint(1, 3)))
    return rng.choice(["", "", "!", "/", "!/", "#"]) + body + rng.choice(["", "", "/", " "])


def paths(answer):
    return sorted(line for line in answer.split("\n") if line.startswith("/"))


def test_ignore_files_are_read_as_git_reads_them(tmp_path, need):
    git = need(shutil.which("git"), "git")
    rng = random.Random(0)
    write_folders(tmp_path)
    options = {"cwd": tmp_path, "env": {}, "check": True, "capture_output": True, "text": True}
    subprocess.run([git, "init"], **options)
    search = FilesystemFileSearchMiddleware(root_path=tmp_path)
    for _ in range(100):
        rules = {folder: [draw_rule(rng) for _ in range(rng.randint(0, 3))] for folder in ("", "a")}
        for folder, lines in rules.items():
            (tmp_path / folder / ".gitignore").write_text("\n".join(lines))
        listed = subprocess.run([git, "ls-files", "--others", "--exclude-standard"], **options)
        expected = sorted(f"/{name}" for name in listed.stdout.split())
        assert paths(search.glob_search.invoke({"pattern": "**"})) == expected, rules


def test_ripgrep_ignores_nothing_that_we_would_search(tmp_path, ripgrep):
    rng = random.Random(0)
    write_folders(tmp_path)
    search = FilesystemFileSearchMiddleware(root_path=tmp_path)
    for _ in range(60):
        rules = {}
        for name in (".gitignore", ".ignore", "a/.gitignore", "a/.rgignore", "a/b/.gitignore"):
            rules[name] = [draw_rule(rng) for _ in range(rng.randint(0, 2))]
            (tmp_path / name).write_text("\n".join(rules[name]))
        for path, include in [("/", "*"), ("/a", "*"), ("/a/b", "*"), ("/", "*.{py,md}")]:
            listed = search.glob_search.invoke({"pattern": f"**/{include}", "path": path})
            found = search.grep_search.invoke({"pattern": "hit", "path": path, "include": include})
            expected = [file for file in paths(listed) if not file.endswith("ignore")]
            assert paths(found) == expected, (path, include, rules)
