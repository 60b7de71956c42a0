"""How far a running command has come."""

import re
from dataclasses import dataclass

from .errors import VoxmineError

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "min": 60, "s": 1}
AUDIO = "seconds of audio"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:,.1f} h"


@dataclass(frozen=True)
class Activity:
    """`done` of `total` in `unit`s, and the `rate` at which they have lately been done, a second."""

    stage: str
    done: float
    total: float | None
    unit: str
    rate: float

    @property
    def seconds_left(self) -> float | None:
        return max(self.total - self.done, 0) / self.rate if self.total is not None and self.rate else None

    @property
    def times_real_time(self) -> float | None:
        return self.rate if self.unit == AUDIO and self.rate else None

    def as_json(self) -> dict[str, object]:
        return vars(self) | {"seconds_left": self.seconds_left, "times_real_time": self.times_real_time}

    def __str__(self) -> str:
        if self.total is None:
            return f"{self.done:,.0f} {self.unit}, {self.rate:,.1f} a second"
        left = "" if self.seconds_left is None else f", {duration(self.seconds_left)} left"
        if self.unit == AUDIO:
            return f"{duration(self.done)} of {duration(self.total)}, {self.rate:,.0f}x real time{left}"
        return f"{self.done:,.0f} of {self.total:,.0f} {self.unit}, {self.rate:,.0f} a second{left}"


def seconds_in(text: str, option: str) -> float:
    """A bare number, or one colon, means different things to different batch systems, and is refused."""
    if clock := re.fullmatch(r"(?:(\d{1,3})-)?(\d{1,4}):([0-5]\d):([0-5]\d)", text.strip()):
        return sum(int(part or 0) * _UNITS[unit] for part, unit in zip(clock.groups(), "dhms", strict=True))
    if amount := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(d|h|min|m|s)", text.strip().lower()):
        return float(amount[1]) * _UNITS[amount[2]]
    raise VoxmineError(f"{option} {text} is no clear length of time. Write it as 90m, 2h, 1d or 02:30:00.")
