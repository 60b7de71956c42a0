"""Why a request or an item failed, and whether it is worth another try."""

from ..corpus.errors import VoxmineError

UNAVAILABLE, PAUSED, TOO_SLOW = "unavailable", "paused", "too slow"
TEMPORARY = (UNAVAILABLE, PAUSED, TOO_SLOW, "crashed")  # the next harvest tries these again


class Failure(VoxmineError):
    """`wait` is how long the service asked to be left alone. It is `down` if it did not answer at all."""

    def __init__(self, reason: str, detail: str, wait: float = 0, down: bool = False) -> None:
        super().__init__(reason, detail, wait, down)
        self.reason, self.detail, self.wait, self.down = reason, detail, wait, down

    def __str__(self) -> str:
        return f"{self.reason} ({self.detail})"
