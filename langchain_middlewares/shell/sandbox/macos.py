"""Confine a process on macOS, with the system's `sandbox-exec`."""

from langchain_middlewares.shell.sandbox.rules import DEVICES, Rules

SANDBOX_EXEC = "/usr/bin/sandbox-exec"

# A later rule overrides an earlier one.
_BASE = """
(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow signal process-info* (target same-sandbox))
(allow file-read-data (literal "/"))
(allow file-read* file-write-data (subpath "/dev/fd"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
"""
_NETWORK = """
(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"""
_HOST_SOCKETS = "(allow network-outbound (remote unix-socket))\n"
_READ = "file-read* file-map-executable"
_WRITE = f"{_READ} file-write* network-bind network-inbound network-outbound"


def sandbox_command(rules: Rules) -> list[str]:
    """Return the words to put before a command, to bind it by `rules`."""
    profile = _BASE
    if rules.network_enabled:
        profile += _NETWORK
    if rules.host_sockets_enabled:
        profile += _HOST_SOCKETS
    grants = [(path, _READ) for path in rules.readable]
    grants += [(path, _WRITE) for path in (*rules.writable, *DEVICES)]
    # Paths go as parameters, so that no name can be read as a rule.
    parameters = []
    for number, (path, operations) in enumerate(grants):
        profile += f'(allow {operations} (subpath (param "PATH{number}")))\n'
        parameters += ["-D", f"PATH{number}={path}"]
    return [SANDBOX_EXEC, "-p", profile, *parameters]
