"""Confine a process on Linux, with Landlock. It needs no install and no privilege."""

import ctypes
import errno
import os
import socket
from collections.abc import Callable
from contextlib import suppress

from landlockpy import AccessFS, AccessNet, Ruleset, Scope
from seccompy import Action, ArgCmp, CmpOp, Filter

from langchain_middlewares._core.hooks.bridge import in_thread
from langchain_middlewares.shell.errors import ShellStartError
from langchain_middlewares.shell.sandbox.rules import DEVICES, WAY_OUT, Rules

_READ = AccessFS.READ_FILE | AccessFS.READ_DIR | AccessFS.EXECUTE
_EVERYTHING = ~AccessFS.NONE
_WRITE = _EVERYTHING & ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK)
_USE = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
_FOR_FILES = _USE | AccessFS.EXECUTE | AccessFS.IOCTL_DEV | AccessFS.RESOLVE_UNIX
# `multiprocessing` keeps its locks in /dev/shm. Listing it, to find others' files, is denied.
_SHARED_MEMORY = _USE | AccessFS.MAKE_REG | AccessFS.REMOVE_FILE

_CAPABILITIES_VERSION = 0x20080522
_FILE_CAPABILITIES = 0b1011  # CHOWN, DAC_OVERRIDE and FOWNER, for a workspace of another user's.


def confined[T](rules: Rules, start: Callable[[], T]) -> T:
    """Call `start` where every process that it starts is bound by `rules`."""

    # Each restriction binds one thread and its offspring for good, so it gets a thread to use up.
    def restrict_and_start() -> T:
        try:
            with _ruleset(rules) as ruleset:
                ruleset.restrict()
                _deny_what_landlock_cannot(rules, ruleset.handled_fs)
            _drop_capabilities()
        except OSError as error:
            raise ShellStartError(
                f"Landlock, of Linux 5.19 or later, cannot confine it here ({error}). "
                f"BubblewrapExecutionPolicy() may work. {WAY_OUT}"
            ) from error
        return start()

    return in_thread(restrict_and_start).result()


def _ruleset(rules: Rules) -> Ruleset:
    handled, scoped = _EVERYTHING, Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET
    if rules.host_sockets_enabled:
        handled, scoped = _EVERYTHING & ~AccessFS.RESOLVE_UNIX, Scope.SIGNAL
    ruleset = Ruleset(handled_fs=handled, handled_net=AccessNet.NONE, scoped=scoped)
    if AccessFS.REFER not in ruleset.handled_fs:
        raise OSError("this version lets no file move between folders")

    grants = [(path, _READ) for path in rules.readable]
    grants += [(path, _WRITE) for path in rules.writable]
    grants += [(path, _USE) for path in DEVICES]
    grants += [("/dev/shm", _SHARED_MEMORY), ("/etc", AccessFS.READ_DIR)]
    for path, access in grants:
        with suppress(FileNotFoundError, PermissionError):
            ruleset.allow_path(path, access if os.path.isdir(path) else access & _FOR_FILES)
    return ruleset


def _deny_what_landlock_cannot(rules: Rules, handled: AccessFS) -> None:
    """Landlock knows only some protocols, and an older one knows fewer ways to reach a file."""
    denied: list[tuple[str, list[ArgCmp]]] = []
    if not rules.network_enabled:
        denied.append(("socket", [ArgCmp(0, CmpOp.NE, socket.AF_UNIX)]))
    if AccessFS.RESOLVE_UNIX not in handled and not rules.host_sockets_enabled:
        denied.append(("socket", [ArgCmp(0, CmpOp.MASKED_EQ, socket.AF_UNIX, mask=0xFFFFFFFF)]))
    if AccessFS.TRUNCATE not in handled:
        denied.append(("truncate", []))
    if not denied:
        return
    calls = Filter(default=Action.ALLOW)
    calls.errno("io_uring_setup", errno.ENOSYS)  # It would make the same calls unseen.
    for name, conditions in denied:
        calls.errno(name, errno.EACCES, args=conditions)
    calls.load()


def _drop_capabilities() -> None:
    """Root's other powers reach past Landlock, to the kernel and to other processes."""
    libc = ctypes.CDLL(None, use_errno=True)
    header = (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION, 0)
    held = (ctypes.c_uint32 * 6)()  # Effective, permitted and inheritable; then their high halves.
    libc.capget(header, held)
    kept = (ctypes.c_uint32 * 6)(held[0] & _FILE_CAPABILITIES, held[1] & _FILE_CAPABILITIES)
    if libc.capset(header, kept) != 0:
        raise OSError(ctypes.get_errno(), "capabilities could not be dropped")
