"""The additions that a server has acknowledged, in order, in one SQLite file that all its processes share."""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from amendflow.errors import AmendError, InputError
from amendflow.files import locked

FILE = "journal.sqlite3"
FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"AMND")
_WAIT_SECONDS = 60
"""For another process's addition to end."""
_PAGE = 64
"""Entries are read this many at a time, so that a long replay does not keep SQLite from emptying its log."""
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE entries (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    received REAL NOT NULL,
    key TEXT UNIQUE,
    digest BLOB NOT NULL,
    body BLOB NOT NULL,
    before BLOB NOT NULL
);
CREATE INDEX entries_by_digest ON entries (digest);
CREATE TABLE last_entry (node TEXT PRIMARY KEY, number INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE models (fingerprint TEXT PRIMARY KEY, made REAL NOT NULL) WITHOUT ROWID;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class JournalError(AmendError):
    """The journal cannot be read or written."""


class Entry(NamedTuple):
    """One acknowledged request."""

    number: int
    received: float
    """In seconds since 1970."""
    body: bytes
    before: dict[str, Any]
    """By id, what the model that accepted it held of each of its nodes until then."""


class Journal:
    """The journal in `folder`, which is made if there is none. Each thread gets a connection of its own."""

    def __init__(self, folder: Path) -> None:
        self.path, self._local = folder.absolute() / FILE, threading.local()
        if folder.exists() and not folder.is_dir():
            raise InputError(f"The journal {folder} is a file. Name a folder.")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with locked(folder):
            if not self.path.exists():
                self.path.touch(0o600)
            if not self._run("PRAGMA schema_version")[0][0]:
                self._run("PRAGMA journal_mode = WAL")
                with self._connection() as connection:
                    connection.executescript(_SCHEMA)
        if self._run("PRAGMA application_id")[0][0] != _APPLICATION_ID:
            raise InputError(f"{self.path} is not a journal that amendflow wrote. Choose another folder.")
        if self._run("PRAGMA user_version")[0][0] > FORMAT:
            raise InputError(f"{self.path} is from a later release. Upgrade amendflow.")

    def head(self) -> int:
        """The number of the last entry, or 0. It waits for no writer."""
        return int(self._run("SELECT max(number) FROM entries")[0][0] or 0)

    def after(self, number: int) -> Iterator[Entry]:
        """The later entries, in order."""
        query = "SELECT number, received, body, before FROM entries WHERE number > ? ORDER BY number LIMIT ?"
        while rows := self._run(query, number, _PAGE):
            for number, received, body, before in rows:
                yield Entry(number, received, body, orjson.loads(before))

    def made(self, fingerprint: str, at_latest: float) -> float:
        """The earliest time at which a model is known to have existed. It holds nothing newer than that."""
        query = "INSERT INTO models VALUES (?1, ?2) ON CONFLICT DO UPDATE SET made = ?2 WHERE ?2 < made"
        self._run(query, fingerprint, min(at_latest, time.time()))
        return float(self._run("SELECT made FROM models WHERE fingerprint = ?", fingerprint)[0][0])

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keep other writers out. What was appended is on disk once this ends without an error, and else gone."""
        with self._connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    def repeats(self, body: bytes, key: str | None, nodes: list[str], since: float) -> bool:
        """Whether a request was acknowledged before.

        Its `key` tells, if it has one. Else the same body must have come after `since`, and no later entry may name
        one of its `nodes`: a label that is changed and then changed back is no repeat.
        """
        digest = hashlib.sha256(body).digest()
        if key is not None:
            found = self._run("SELECT digest FROM entries WHERE key = ?", key)
            if found and found[0][0] != digest:
                raise InputError("Idempotency-Key: it came before with another body. Give each request its own.")
            return bool(found)
        ((number,),) = self._run("SELECT max(number) FROM entries WHERE digest = ? AND received >= ?", digest, since)
        query = "SELECT 1 FROM last_entry WHERE node = ? AND number > ?"
        return number is not None and not any(self._run(query, node, number) for node in nodes)

    def append(self, body: bytes, key: str | None, before: Mapping[str, Any], received: float) -> int:
        """While `writing`, add an entry about the nodes in `before`. Returns its number."""
        values = received, key, hashlib.sha256(body).digest(), body, orjson.dumps(before)
        with self._connection() as connection:
            number = connection.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid
            connection.executemany("REPLACE INTO last_entry VALUES (?, ?)", ((node, number) for node in before))
        assert number
        return number

    def _run(self, query: str, *values: Any) -> list[Any]:
        with self._connection() as connection:
            return connection.execute(query, values).fetchall()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            if not hasattr(self._local, "connection"):
                connection = sqlite3.connect(self.path, _WAIT_SECONDS, isolation_level=None)
                connection.execute("PRAGMA synchronous = FULL")
                self._local.connection = connection
            yield self._local.connection
        except sqlite3.Error as error:
            raise JournalError(f"The journal {self.path} failed: {error}.") from error
