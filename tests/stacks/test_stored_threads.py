"""A thread that any release paused opens whole in this one.

Each release adds a file, never to be rewritten: `python -m tests.stacks.test_stored_threads`.
"""

import shutil
import sqlite3
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.stacks import support_desk
from tests.support import Runner

FOLDER = Path(__file__).with_name("stored_threads")
CURRENT = FOLDER / f"{version('langchain-middlewares')}.sqlite"


@pytest.mark.parametrize(
    "stored", sorted({CURRENT, *FOLDER.glob("*.sqlite")}), ids=lambda p: p.stem
)
def test_a_stored_thread_resumes(run, stored, tmp_path):
    support_desk.assert_resumes(run, shutil.copy(stored, tmp_path))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    CURRENT.touch(exist_ok=False)
    support_desk.pause(Runner("invoke"), CURRENT)
    older = "checkpoint_id < (SELECT max(checkpoint_id) FROM checkpoints)"
    with closing(sqlite3.connect(CURRENT)) as database:
        database.executescript(
            f"DELETE FROM writes WHERE {older}; DELETE FROM checkpoints WHERE {older}; VACUUM"
        )
