"""What a confined shell may do, in terms that each system's sandbox can enforce."""

from typing import NamedTuple

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")
WAY_OUT = "To run commands unconfined, pass execution_policy=HostExecutionPolicy()."


class Rules(NamedTuple):
    """All else is denied. The paths are real ones, with no link in them."""

    readable: set[str]
    writable: set[str]
    network_enabled: bool
    host_sockets_enabled: bool
