"""Clips as small audio files, decoded before they are needed."""

import collections
import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from ..corpus.audio import RATE, Span
from ..corpus.export import encoded
from ..corpus.recordings import open_recording
from .agenda import Clip

LONGEST = 120 * RATE  # samples of a clip that are played
_KEPT = 500  # clips


def sound_of(clip: Clip, channel: int | None, format: str = "WAV", longest: int = LONGEST) -> bytes:
    end = min(clip.end, clip.start + longest)
    with open_recording(clip.recording, clip.copies, channel=channel, until=end / RATE) as audio:
        return encoded(Span(audio.samples, clip.start, end), format)


class Sounds:
    """A clip deep in a long recording takes seconds to reach. One that is wanted now never waits behind such others."""

    def __init__(self, channel: int | None) -> None:
        self._channel, self._lock = channel, threading.Lock()
        self._ahead, self._now = ThreadPoolExecutor(1), ThreadPoolExecutor(4)
        self._kept = collections.OrderedDict[str, Future[bytes]]()

    def prepare(self, clips: Iterable[Clip]) -> None:
        for clip in clips:
            self._future(clip, self._ahead)

    def ready(self, clip: Clip) -> bool:
        return (future := self._kept.get(clip.id)) is not None and future.done()

    def get(self, clip: Clip) -> "Future[bytes]":
        return self._future(clip, self._now)

    def _future(self, clip: Clip, pool: ThreadPoolExecutor) -> "Future[bytes]":
        with self._lock:
            future = self._kept.get(clip.id)
            if future is None or (pool is self._now and future.cancel()):
                future = self._kept[clip.id] = pool.submit(sound_of, clip, self._channel)
            self._kept.move_to_end(clip.id)
            if len(self._kept) > _KEPT:
                self._kept.popitem(last=False)
            return future

    def close(self) -> None:
        for pool in (self._ahead, self._now):
            pool.shutdown(cancel_futures=True)
