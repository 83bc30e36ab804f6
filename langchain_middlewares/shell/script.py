"""The text that has a shell run one command, survive it, and report how it went."""

import re
import shlex
from typing import Literal, NamedTuple

type Dialect = Literal["bash", "posix", "other"]

MARK = b"\x1e"

GREETING = """(
    shopt -s extglob && eval '. /dev/stdin <<<:' && exit 10
    command eval : && exit 11
) 2>&-"""
DIALECTS: dict[int | None, Dialect] = {10: "bash", 11: "posix"}
"""What the exit code of `GREETING` says of a shell."""

# Bash runs a command as a sourced script, which `return` can leave with the variables intact. The
# DEBUG trap returns again before each later step, until the command's own functions are left too.
_RETURN = r"if [[ ${BASH_SOURCE-} ]]; then \return $__shell_status; fi"
_ABANDON = rf"\set +e -T; \trap {shlex.quote(_RETURN)} DEBUG; {_RETURN}"
_ON_INTERRUPT = f"{{ __shell_status=124; {_ABANDON}; }} 2>/dev/null"
_ON_ERROR = (
    f"{{ __shell_status=$?; if [[ $- == *e* && $BASH_SUBSHELL == 0 ]]; then {_ABANDON}; fi; }}"
    " 2>/dev/null"
)
_IS_PLAIN = re.compile(r"[\w ./:=,@%+*~&|;>-]*").fullmatch  # Nothing in it can be left unclosed.
# With `set -m` a job is a process group, so that one `kill` ends all of it.
_BASH_SETUP = (
    rf"\trap - DEBUG; \trap {shlex.quote(_ON_INTERRUPT)} USR1; "
    rf"\trap {shlex.quote(_ON_ERROR)} ERR; \trap : INT; \set +T -Em"
)


class Report(NamedTuple):
    """What a shell says after each command."""

    exit_code: int
    flags: str
    """The value of `$-`, before and after."""
    last_job: str
    """The value of `$!`."""
    job_leader: str
    """The first process of the newest job."""
    directory: str


def read_report(data: bytes) -> Report:
    """Parse what came after the marker on stdout."""
    exit_code, flags, last_job, job_leader, directory = data.decode(errors="replace").split(" ", 4)
    return Report(int(exit_code), flags, last_job, job_leader.strip(), directory)


def _for_bash(word: str, redirections: str, *, is_plain: bool) -> str:
    sourced = shlex.quote(rf"\command eval {word} {redirections}")
    run = rf"\. /dev/stdin <<<{sourced}"
    if not is_plain:
        # An unclosed bracket in `eval` can corrupt the memory of bash 5.2, so a subshell parses the
        # command first. `set -n` keeps it from running there; where that is ignored, `exit` does.
        check = rf"\set +xv; \shopt -s extglob; \eval $'\\set -n; \\exit 0\n'{word}"
        run = rf"if ({check} {redirections}); then {run}; else (\exit 2); fi"
    return f"{_BASH_SETUP}; {run}"


def write_script(command: str, dialect: Dialect, nonce: str, pipes: list[str]) -> bytes:
    """Wrap `command`. Its output goes to `pipes`, or with none, to the shell's own streams."""
    # The command is one quoted word, so no syntax error can swallow the report. The space keeps a
    # command that starts with a dash from being an option of `eval`.
    word = shlex.quote(f" {command}")
    stdout, stderr = map(shlex.quote, pipes) if pipes else ("&7", "&8")
    # These are undone afterwards, so `exec >log` cannot divert the report.
    redirections = f"</dev/null >{stdout} 2>{stderr} 7>&- 8>&-"

    if dialect == "bash":
        run = _for_bash(word, redirections, is_plain=bool(_IS_PLAIN(command)))
    elif dialect == "posix":  # A syntax error in a bare `eval` ends dash and ash.
        run = rf"\command eval {word} {redirections}"
    else:
        run = rf"\eval {word} {redirections}"

    # `set -e` and `set -u` last for one command, or a later slip would end the session.
    report = (
        rf"""\printf '\036%s%s %s ' {nonce} "$?" "$__shell_flags$-"; \set +eu; """
        rf"""\printf '%s ' "$!"; \jobs -p %%; \printf ' %s\000' "$PWD"; """
        rf"""\printf '\036%s\000' {nonce} >&8"""
    )
    # The first newline resets bash's parser, which a command's trailing backslash leaves confused.
    # The report has a line of its own, as bash drops the rest of one whose command dies of SIGINT.
    script = (
        f"\n{{ __shell_flags=$-; \\set +eu; {run}; }} 7>&1 8>&2 2>/dev/null\n"
        f"{{ {report}; }} 8>&2 2>/dev/null\n"
    )
    return script.encode(errors="surrogateescape")
