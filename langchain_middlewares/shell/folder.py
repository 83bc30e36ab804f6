"""The temporary folder that each session has."""

import tempfile
from pathlib import Path
from typing import NamedTuple, Self

FOLDER_VARIABLE = "LANGCHAIN_SHELL_FOLDER"
"""Tells a policy, through the environment that it is given, where the session's folder is."""


class SessionFolder(NamedTuple):
    """A sandbox lets commands into its parts, but not into the folder itself."""

    path: Path

    @classmethod
    def create(cls) -> Self:
        """Make a folder that only this user can enter."""
        return cls(Path(tempfile.mkdtemp(prefix="shell-")).resolve())

    @property
    def jobs(self) -> Path:
        """The pipes of the running command, and the logs of background jobs."""
        return self.path / "jobs"

    @property
    def home(self) -> Path:
        """A confined shell's `HOME`."""
        return self.path / "home"

    @property
    def temporary(self) -> Path:
        """A confined shell's `TMPDIR`."""
        return self.path / "tmp"

    @property
    def workspace(self) -> Path:
        """For a session that was given none. DockerExecutionPolicy mounts no folder so named."""
        return self.path / "langchain-shell-work"
