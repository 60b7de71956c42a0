"""Reading speakers and labels out of paths."""

import functools
import re

from ..corpus.attributes import RESERVED, column_key
from ..corpus.errors import VoxmineError

_MOST_FIELDS = 12


@functools.lru_cache(maxsize=64)
def compiled(pattern: str) -> re.Pattern[str]:
    """`{name}` is a field and `*` is anything, neither beyond one folder's or file's name; `?` is one character."""
    parts = re.split(r"(\{[^{}]*\}|[*?])", pattern.replace("\\", "/"))
    names = [column_key(part[1:-1]) for part in parts[1::2] if part.startswith("{")]
    valid = all(name.isidentifier() and name not in RESERVED - {"speaker", "text"} for name in names)
    if not (valid and names and len(set(names)) == len(names) and len(names) + pattern.count("*") <= _MOST_FIELDS):
        raise VoxmineError(
            f"The pattern {pattern!r} needs from 1 to {_MOST_FIELDS} fields with different names, as in "
            "'{speaker}/*_{emotion}.wav'."
        )
    fields, pieces = iter(names), []
    for index, part in enumerate(parts):
        if index % 2 == 0:
            pieces.append(re.escape(part))
        else:
            pieces.append({"*": ")(?>[^/]*?", "?": "[^/]"}.get(part) or f")(?>(?P<{next(fields)}>[^/]+?)")
    # A wildcard is atomic with the text after it: no later fit could do better, and trying all takes exponential time.
    return re.compile("(?:^|/)(?>" + "".join(pieces) + "$)", re.IGNORECASE)


def fields_in(pattern: str | None, path: str) -> dict[str, str]:
    """The pattern is for the end of the path. Each field takes as little as it can."""
    found = compiled(pattern).search(path) if pattern else None
    return found.groupdict() if found else {}
