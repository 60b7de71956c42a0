"""Each service's pace. It rests on named semaphores alone, so a cluster that has those keeps it as one."""

import collections
import concurrent.futures
import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ..corpus.semaphores import Semaphore, Semaphores
from .addresses import host_of, within
from .failures import PAUSED, Failure

LONGEST_WAIT = 120  # seconds; a service that asks for more is left alone until the next harvest
_GIVE_UP = 5  # items in a row that got no answer, after all their tries
_SLOW = 1.0  # seconds


@dataclass(frozen=True)
class Pace:
    """Requests at once, and the seconds between their starts, between two items, and after a slow answer."""

    service: str
    at_once: int = 16
    interval: float = 0
    item_interval: float = 0
    after_slow: float = 0
    bytes_a_second: float = 0


_YOUTUBE = Pace("youtube.com", 1, 0.75, item_interval=12)
_WIKIMEDIA = Pace("wikimedia.org", 1, 0.35, after_slow=5)
PACES = {
    "upload.wikimedia.org": Pace("upload.wikimedia.org", 2, 0.35, bytes_a_second=25e6 / 8),
    "wikimedia.org": _WIKIMEDIA,
    "wikipedia.org": _WIKIMEDIA,
    "archive.org": Pace("archive.org", 4, 0.25),
    "librivox.org": Pace("librivox.org", 1, 1),
    "youtube.com": _YOUTUBE,
    "youtu.be": _YOUTUBE,
    "googlevideo.com": Pace("googlevideo.com", 2),
}


def pace_of(url: str, *, interval: float = 0, at_once: int | None = None) -> Pace:
    """A known service's own, which the options can only slow; any other host gets the options."""
    own = next((pace for domain, pace in PACES.items() if within(url, domain)), None)
    if own is None:
        return Pace(host_of(url), at_once or Pace.at_once, interval)
    return replace(own, at_once=min(at_once or own.at_once, own.at_once), interval=max(interval, own.interval))


class Pacer:
    """One process's turns at the services, for one harvest."""

    def __init__(self, semaphores: Semaphores) -> None:
        self._semaphores, self.stopped = semaphores, threading.Event()
        self._paused: dict[str, str] = {}
        self._unanswered = collections.Counter[str]()

    def sleep(self, seconds: float) -> None:
        if self.stopped.wait(max(seconds, 0)):
            raise Failure(PAUSED, "the harvest was stopped")

    def pause(self, pace: Pace, why: str) -> Failure:
        """Send the service nothing more."""
        detail = self._paused.setdefault(pace.service, f"{pace.service} {why}; harvest again later")
        return Failure(PAUSED, detail)

    def gave_up(self, pace: Pace, failure: Failure) -> None:
        self._unanswered[pace.service] += failure.down or failure.wait > 0
        if self._unanswered[pace.service] >= _GIVE_UP:
            self.pause(pace, f"keeps failing: {failure.detail}")

    @contextlib.contextmanager
    def request(self, pace: Pace) -> Iterator[Callable[[], None]]:
        """A turn for one request. Call what it gives once the request has left: the interval counts from then."""
        with contextlib.ExitStack() as turn, contextlib.ExitStack() as gate:
            turn.callback(self._take(pace, f"{pace.at_once} connections", pace.at_once).release)
            if pace.interval:
                gate.callback(_release_later, self._take(pace, "requests"), pace.interval)
            self._take(pace, "rest").release()
            started = time.monotonic()
            try:
                yield gate.close
            except Failure as failure:
                if failure.wait > LONGEST_WAIT:
                    raise self.pause(pace, f"asked to be left alone for {failure.wait:,.0f} s") from None
                self._rest(pace, failure.wait)
                raise
            self._unanswered[pace.service] = 0
            self._rest(pace, pace.after_slow * (time.monotonic() - started > _SLOW))

    def item(self, pace: Pace) -> None:
        if pace.item_interval:
            _release_later(self._take(pace, "items"), pace.item_interval)

    def received(self, pace: Pace, size: int) -> None:
        self.sleep(0)
        if pace.bytes_a_second:
            _release_later(self._take(pace, "bytes"), size / pace.bytes_a_second)

    def _rest(self, pace: Pace, seconds: float) -> None:
        """Hold up everyone's requests."""
        if seconds:
            until = time.monotonic() + seconds
            with contextlib.ExitStack() as rest:
                rest.callback(self._take(pace, "rest").release)
                self.sleep(until - time.monotonic())

    def _take(self, pace: Pace, name: str, size: int = 1) -> Semaphore:
        semaphore = self._semaphores(f"{pace.service}: {name}", size)
        while not semaphore.acquire(timeout=5):
            self.sleep(0)
        if self.stopped.is_set() or pace.service in self._paused:
            semaphore.release()
            raise Failure(PAUSED, self._paused.get(pace.service, "the harvest was stopped"))
        return semaphore


def _release_later(semaphore: Semaphore, seconds: float) -> None:
    def release() -> None:
        with contextlib.suppress(RuntimeError, concurrent.futures.CancelledError):  # its cluster has closed meanwhile
            semaphore.release()

    timer = threading.Timer(seconds, release)
    timer.daemon = True
    timer.start()
