"""The errors that a user can mend. Each message names the item, what was found and what to do."""

import contextlib
import difflib
import errno
from collections.abc import Iterable, Iterator


class VoxmineError(ValueError):
    """A mistake in what the user gave. Commands print the message alone and exit with status 2."""


class AudioError(VoxmineError):
    """One file cannot be used. A job records the `reason` and goes on."""

    def __init__(self, item: str, reason: str, detail: str) -> None:
        super().__init__(item, reason, detail)
        self.item, self.reason, self.detail = item, reason, detail

    def __str__(self) -> str:
        return f"{self.item}: {self.reason} ({self.detail})"


class BusyError(VoxmineError):
    """Another command is writing to the corpus."""


class ShardError(VoxmineError):
    """A committed shard is missing or damaged."""


def is_full_disk(error: object) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextlib.contextmanager
def writing_to(place: object) -> Iterator[None]:
    """An error in writing, as on a full disk, does not say where by itself."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(place)
        raise


def printable(text: str) -> str:
    """File names and cells may hold control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def listed(items: Iterable[object], most: int = 10) -> str:
    """`a, b, c and 7 more`."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    """`1 clip`, `2,000 clips`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def damaged_shard(detail: object) -> ShardError:
    return ShardError(
        f"A shard of the corpus cannot be read: {str(detail).splitlines()[0]} Restore it from a copy; one of "
        "features or descriptors can also be deleted, and `voxmine extract` then makes it again."
    )


def unknown(kind: str, name: str, known: Iterable[str]) -> VoxmineError:
    """The error for a name that is not one of `known`, with the nearest ones first."""
    choices = list(known)
    nearest = difflib.get_close_matches(name, choices, n=3)
    return VoxmineError(f"Unknown {kind} {name!r}. Choose from: {listed(dict.fromkeys(nearest + choices), 20)}.")
