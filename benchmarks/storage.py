"""Where a benchmark run keeps its checkpoints. `drop()` deletes them and returns their bytes."""

import os
import sqlite3
import tempfile
from contextlib import closing

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from tests.stacks.savers import DeltaState


class Storage:
    def __init__(self):
        self.options = {}

    def open(self, stack):
        return None

    async def aopen(self, stack):
        return None

    def drop(self):
        return 0


class SQLite(Storage):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path = os.path.join(self.folder.name, "checkpoints.sqlite")

    def open(self, stack):
        return stack.enter_context(SqliteSaver.from_conn_string(self.path))

    async def aopen(self, stack):
        return await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(self.path))

    def drop(self):
        query = """SELECT (SELECT sum(length(checkpoint) + length(metadata)) FROM checkpoints)
                        + (SELECT sum(length(value)) FROM writes)"""
        with self.folder, closing(sqlite3.connect(self.path)) as database:
            return database.execute(query).fetchone()[0]


class DeltaSQLite(SQLite):
    def __init__(self):
        super().__init__()
        self.options = {"state_schema": DeltaState}


class Postgres(Storage):
    def __init__(self, url):
        super().__init__()
        self.url = url

    def open(self, stack):
        saver = stack.enter_context(PostgresSaver.from_conn_string(self.url))
        saver.setup()
        return saver

    def drop(self):
        query = """SELECT (SELECT sum(length(checkpoint::text || metadata::text)) FROM checkpoints)
                        + (SELECT sum(length(blob)) FROM checkpoint_blobs)
                        + (SELECT sum(length(blob)) FROM checkpoint_writes)"""
        with psycopg.connect(self.url) as database:
            size = database.execute(query).fetchone()[0]
            database.execute("TRUNCATE checkpoints, checkpoint_blobs, checkpoint_writes")
        return size
