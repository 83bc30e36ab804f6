"""Work out what a confined shell may read: the system's folders, and the user's toolchains."""

import os
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"),
    *("GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT"),
)
# Root owns these, so a shell started by root could read them.
SYSTEM_SECRETS = (
    *("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-"),
    *("/etc/secrets", "/etc/ssh", "/etc/ssl/private"),
)
_SYSTEM_PROGRAMS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_SYSTEM = (
    *_SYSTEM_PROGRAMS,
    *("/usr", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/proc", "/sys", "/nix/store", "/snap"),
    *("/etc/resolv.conf", "/run/systemd/resolve", "/var/lib/dpkg"),
    *("/System/Library", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple"),
    *("/Library/Developer", "/Library/Frameworks", "/Applications/Xcode.app"),
    *("/var/db/timezone", "/var/select"),
)
# What a `bin` folder needs from beside it. Not all that is there: `~/.cargo` also holds a token.
_TOOLCHAIN_PARTS = {
    *("bin", "sbin", "lib", "lib64", "libexec", "include", "share", "conf"),
    *("pyvenv.cfg", "conda-meta", "ssl", "Cellar", "opt"),  # Environments, and Homebrew.
    *("shims", "versions", "version", "installs", "plugins", "pyenv.d"),  # Version managers.
}
# Needed by programs on PATH, though nothing there points to them.
_IN_HOME = (".rustup", ".local/share/uv/python", ".tool-versions", ".config/git/ignore")


def read_paths(option: str, paths: Sequence[str | Path]) -> list[Path]:
    """Check an option that lists files or folders."""
    if isinstance(paths, str | Path):
        raise TypeError(f"{option} must be a list, got {paths!r}")
    absolute = [Path(path).expanduser().absolute() for path in paths]
    for path in absolute:
        if not path.exists():
            raise ValueError(f"{option} names {str(path)!r}, which does not exist")
    return absolute


def is_within(path: str, folders: Iterable[str]) -> bool:
    """Whether `path` is one of `folders` or lies in one. Links are not followed."""
    return any(path == folder or path.startswith(f"{folder.rstrip('/')}/") for folder in folders)


def leads_through(path: str, folders: Sequence[str]) -> bool:
    """Whether the way to an existing `path` enters one of `folders`, by any link."""
    if is_within(path, folders):
        return True
    while path != os.path.dirname(path):
        parent = os.path.dirname(path)
        if os.path.islink(path):
            target = os.path.join(os.path.realpath(parent), os.readlink(path))
            if leads_through(os.path.normpath(target), folders):
                return True
        path = parent
    return False


def period() -> int:
    """A cache key that changes every ten seconds, so that a new install or setting is seen."""
    return int(time.monotonic() / 10)


def readable_paths(env: Mapping[str, str], home: str, writable: Sequence[str]) -> set[str]:
    """Return what every shell may read, as real paths."""
    certificates = tuple(env[name] for name in CERTIFICATE_VARIABLES if name in env)
    return set(_survey(env.get("PATH", ""), certificates, home, tuple(writable), period()))


@lru_cache(maxsize=64)
def _survey(
    search_path: str, certificates: Sequence[str], home: str, writable: Sequence[str], _period: int
) -> list[str]:
    wanted = {*_SYSTEM, *certificates, *_toolchains(search_path, home, writable)}
    wanted.update(os.path.join(home, name) for name in _IN_HOME)
    found = {os.path.realpath(path) for path in wanted if _is_trusted(path, writable)}

    # A home or an app, with its `.env`, can lie in a system folder such as /opt or /usr/src.
    private = {home, os.getcwd(), tempfile.gettempdir()} - found
    private.update(path for path in SYSTEM_SECRETS if os.access(path, os.R_OK))
    hidden = {os.path.realpath(path) for path in private}
    return outermost(part for path in found for part in _without(path, hidden))


def outermost(paths: Iterable[str]) -> list[str]:
    """Return the paths that lie in none of the others."""
    kept: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        if not is_within(path, kept[-1:]):
            kept.append(path)
    return kept


def _is_trusted(path: str, writable: Sequence[str]) -> bool:
    """Where commands write, one could leave a link to a secret for the next shell to be given."""
    return os.path.isabs(path) and os.path.exists(path) and not leads_through(path, writable)


def _toolchains(search_path: str, home: str, writable: Sequence[str]) -> set[str]:
    """Return the folders on PATH, the programs that they link to, and what those need."""
    pending = [os.path.normpath(folder) for folder in search_path.split(os.pathsep)]
    pending += [os.path.join(sys.prefix, "bin"), os.path.join(sys.base_prefix, "bin")]
    seen: set[str] = set()
    found: set[str] = set()
    while pending:
        path = pending.pop()
        if path in seen:
            continue
        seen.add(path)
        if not _is_trusted(path, writable) or is_within(home, [os.path.realpath(path)]):
            continue
        found.add(path)
        if os.path.isdir(path) and path not in _SYSTEM_PROGRAMS:
            with suppress(PermissionError):
                found.update(_parts_beside(path, home))
                pending += _linked_programs(path, writable)
    return found


def _parts_beside(folder: str, home: str) -> list[str]:
    prefix, name = os.path.split(folder)
    real_prefix = os.path.realpath(prefix)
    if name not in ("bin", "shims") or is_within(home, [real_prefix]):
        return []
    parts = _TOOLCHAIN_PARTS.intersection(os.listdir(prefix))
    if real_prefix == os.path.join(home, ".local"):
        parts.discard("share")  # Every app's data, keyrings included.
    return [os.path.join(prefix, part) for part in parts]


def _linked_programs(folder: str, writable: Sequence[str]) -> Iterator[str]:
    """Yield what a folder's links point to: another `bin` folder, or a lone program."""
    with os.scandir(folder) as entries:
        links = [entry.path for entry in entries if entry.is_symlink()]
    for link in links:
        if "/" in os.readlink(link) and os.path.isfile(link) and os.access(link, os.X_OK):
            if leads_through(link, writable):
                continue
            program = os.path.realpath(link)
            parent = os.path.dirname(program)
            yield parent if os.path.basename(parent) == "bin" else program


def _without(path: str, hidden: set[str]) -> Iterator[str]:
    """Cover all of `path` but what is hidden. A rule can only allow, so it names the siblings."""
    if path in hidden:
        return
    if not any(secret.startswith(f"{path}/") for secret in hidden):
        yield path
        return
    with suppress(PermissionError), os.scandir(path) as entries:
        for entry in entries:
            if not entry.is_symlink():
                yield from _without(entry.path, hidden)
