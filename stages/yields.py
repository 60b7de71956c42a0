"""What a harvest fetched and refused, or in a dry run would."""

import collections
from dataclasses import dataclass, field
from typing import NamedTuple

from ..corpus.activity import duration
from ..corpus.errors import counted
from ..harvest.addresses import without_secrets
from ..harvest.items import Item
from ..harvest.licences import normalised

_REMEDIES = {
    "licence": "; `--licence any` takes them, on their own terms",
    "language": "; `--language any` takes them",
    "duration": "; `--min-seconds` and `--max-seconds` set the limits",
    "too large": "; `--max-megabytes` sets the limit for audio, and that for feeds and pages is fixed",
}


class Line(NamedTuple):
    """One item of a dry run. It would be fetched unless it has a `reason`."""

    name: str
    reason: str | None
    detail: str | None
    licence: str | None
    seconds: float | None
    size: float | None

    def __str__(self) -> str:
        why = f"  {self.reason} ({self.detail})" if self.reason else ""
        amounts = f"{duration(self.seconds) if self.seconds else '?':>9} {disk(self.size) if self.size else '?':>9}"
        text = f"{'refuse' if why else 'fetch':<6} {amounts}  {self.licence or 'no licence':<14.40}  {self.name}{why}"
        return "".join(c if c.isprintable() else " " for c in text)


@dataclass
class Yield:
    """`unsized` items claimed neither a size nor a length. `refused` counts items and seconds by reason."""

    items: int = 0
    seconds: float = 0
    size: float = 0
    unsized: int = 0
    refused: dict[str, list[float]] = field(default_factory=lambda: collections.defaultdict(lambda: [0, 0]))
    lines: list[Line] = field(default_factory=list)

    def note(self, item: Item, reason: str | None, detail: str | None, *, line: bool) -> None:
        from ..harvest.limits import BY_CHOICE, TOO_LARGE, expected_seconds, expected_size

        if reason is None:
            self.items, self.seconds = self.items + 1, self.seconds + expected_seconds(item)
            self.size, self.unsized = self.size + expected_size(item), self.unsized + (not expected_size(item))
        elif reason in (*BY_CHOICE, "opted out"):
            self.refused[reason][0] += 1
            self.refused[reason][1] += (item.seconds or 0) if reason == TOO_LARGE else expected_seconds(item)
        if line:
            name = without_secrets(item.page or item.url)
            self.lines.append(Line(name, reason, detail, normalised(item.licence), item.seconds, item.size))

    def refusals(self) -> list[str]:
        return [
            f"Refused ({reason}): {counted(int(count), 'item')}{f', {duration(seconds)}' * bool(seconds)}"
            + _REMEDIES.get(reason, "")
            for reason, (count, seconds) in sorted(self.refused.items())
        ]

    def __str__(self) -> str:
        return f"{counted(self.items, 'item')} ({duration(self.seconds)}, {disk(self.size)})"


@dataclass(frozen=True)
class DryRun:
    """`local` counts the files that would be referenced where they lie."""

    fetched: Yield
    local: int

    def __str__(self) -> str:
        unsized = f"; {self.fetched.unsized:,} of them state no size or length" * bool(self.fetched.unsized)
        summary = [f"Would fetch {self.fetched}{unsized}", *self.fetched.refusals()]
        local = [f"{self.local:,} local files need no disk"] * bool(self.local)
        return "\n".join([*map(str, self.fetched.lines), *summary, *local])


def disk(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"
