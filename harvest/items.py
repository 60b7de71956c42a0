"""What a service lists, and the extension point that a service is."""

import html
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from .web import Web

_LONGEST_TEXT = 50_000  # characters of one field


@dataclass(frozen=True)
class Item:
    """One recording on offer. `key` names it for good, and a new `version` is fetched again.

    `page` is what the export calls it, by default its `url`. `seconds` and `size` are claims. `checksum` is
    `ALGORITHM:HEX`. `refusal` is a reason and a detail, for one that must not be fetched. `named` items are the user's
    own choice: they need no licence, and their metadata is trusted. `more` gives metadata that costs further requests,
    and is called only for items that will be fetched. `recipe` is yt-dlp's description of a download.
    """

    key: str
    url: str
    page: str | None = None
    version: str | None = None
    licence: str | None = None
    credit: str | None = None
    seconds: float | None = None
    size: float | None = None
    checksum: str | None = None
    language: str | None = None
    speaker: str | None = None
    text: str | None = None
    subtitles: str | None = None
    metadata: Mapping[str, object] = field(default_factory=dict)
    refusal: tuple[str, str] | None = None
    named: bool = False
    more: Callable[[], Mapping[str, object]] | None = None
    recipe: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Lead:
    """A location that has to be opened to learn its items. Leads are opened side by side, and each only once."""

    url: str
    seconds: float | None = None


class Service(Protocol):
    """Register a class of your own under the entry-point group `voxmine.services`."""

    def claims(self, location: str) -> bool:
        """Whether a location is this service's, told without the network."""

    def items(self, location: str, web: "Web") -> Iterator[Item | Lead]:
        """What a location or one of its leads lists, with every request made through `web`."""


def several(value: Any) -> list[Any]:
    """A field that is a list only when it is repeated."""
    return [part for part in (value if isinstance(value, list | tuple) else [value]) if part not in (None, "")]


def field_text(value: object) -> str | None:
    """Text that Parquet can hold. A list has a line for each member."""
    parts = [str(part) for part in several(value)]
    text = "\n".join(" ".join(part.split()) for part in parts) if isinstance(value, list | tuple) else "".join(parts)
    return text.strip()[:_LONGEST_TEXT].replace("\0", "").encode(errors="replace").decode() or None


def plain_metadata(item: Item) -> dict[str, str]:
    from .languages import language_code

    fields = {**item.metadata, "language": language_code(field_text(item.language))}
    return {name: text for name, value in fields.items() if (text := field_text(value))}


def without_markup(text: object) -> str:
    marked = re.sub(r"&#\d{9,}", "", (field_text(text) or "").replace("\n", " "))  # no character has such a number
    return " ".join(
        html.unescape(re.sub(r"<(?!\s)(/?(?:p|br|div|li)\b)?[^<>]*>", lambda t: " " * bool(t[1]), marked)).split()
    )


def amount(value: object) -> float | None:
    """A positive number, perhaps as text or as a clock time. Services write zero or anything for one they lack."""
    try:
        total = sum(60**power * float(part) for power, part in enumerate(str(value).rsplit(":", 2)[::-1]))
    except ValueError:
        return None
    return total if math.isfinite(total) and total > 0 else None
