"""The commit log, which says which shards count.

Entry `n` is `log/n.json`: the shards that it adds and removes. It is created exclusively, so of two writers that
think they are alone only one can commit. An entry without its closing newline was cut short, and counts for nothing.
"""

import contextlib
import json
import time
from collections.abc import Callable, Iterable, Iterator

from .errors import BusyError, VoxmineError
from .store import Store

_ENTRIES_A_SNAPSHOT = 50
_COMMIT_SPACING = 5  # times what a commit takes


class Log:
    """The committed shards, as of opening and of this object's own commits."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._next = length(store)
        entries = []
        for number in reversed(range(self._next)):
            entries.append(self._read(number))
            if entries[-1].get("snapshot"):
                break
        self._since_snapshot = len(entries)
        self._shards: dict[str, None] = {}
        for entry in reversed(entries):
            self._apply(entry.get("add", []), entry.get("remove", []))

    def __contains__(self, shard: str) -> bool:
        return shard in self._shards

    @property
    def newest(self) -> str | None:
        return _name(self._next - 1) if self._next else None

    def shards(self, table: str) -> list[str]:
        """The shards of a table, or of all the tables under a name, or of all, oldest first."""
        prefix = f"tables/{table}/" if table else ""
        return [shard for shard in self._shards if shard.startswith(prefix)]

    def commit(self, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
        """Make shards count, and others not, all at once."""
        added, removed = list(add), list(remove)
        # Now and then an entry lists every shard, so that opening need not read the entries before it.
        snapshot = self._since_snapshot >= max(_ENTRIES_A_SNAPSHOT, len(self._shards) // 20)
        dropped = set(removed)
        listed = [shard for shard in self._shards if shard not in dropped] + added if snapshot else added
        entry = json.dumps({"add": listed, "remove": removed, "snapshot": snapshot}) + "\n"
        try:
            with self.store.create(_name(self._next), "xb") as file:
                file.write(entry.encode())
        except FileExistsError:
            raise BusyError(
                f"Another command has begun to write to {self.store}. Nothing is lost: run this one again after it."
            ) from None
        self._next, self._since_snapshot = self._next + 1, 1 if snapshot else self._since_snapshot + 1
        self._apply(added, removed)

    @contextlib.contextmanager
    def committing(self) -> Iterator[Callable[[Iterable[str]], None]]:
        """A way to add shards that joins those which come faster than the store takes commits."""
        held, due = list[str](), 0.0

        def add(shards: Iterable[str]) -> None:
            nonlocal due
            held.extend(shards)
            if held and (start := time.monotonic()) >= due:
                shards, held[:] = held[:], []
                self.commit(shards)
                due = start + _COMMIT_SPACING * (time.monotonic() - start)

        try:
            yield add
        finally:
            due = 0
            add(())

    def _apply(self, added: Iterable[str], removed: Iterable[str]) -> None:
        self._shards.update(dict.fromkeys(added))
        for shard in removed:
            self._shards.pop(shard, None)

    def _read(self, number: int) -> dict:
        try:
            data = self.store.read(_name(number))
            entry = json.loads(data) if data.endswith(b"\n") else {}
            if any(not shard.startswith("tables/") or ".." in shard.split("/") for shard in entry.get("add", [])):
                raise ValueError("it names a file outside the corpus")
        except (FileNotFoundError, ValueError, AttributeError, TypeError) as error:
            raise VoxmineError(
                f"{self.store}/{_name(number)} is missing or damaged ({error}). Restore it from a copy of the corpus."
            ) from None
        return dict(entry)


def length(store: Store) -> int:
    """The number of entries."""
    numbers = (int(name[:-5]) for name in store.names("log") if name.endswith(".json") and name[:-5].isdigit())
    return max(numbers, default=-1) + 1


def _name(number: int) -> str:
    return f"log/{number:09d}.json"
