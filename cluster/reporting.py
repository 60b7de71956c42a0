"""Sending a command's progress and its corpus's counts to the scheduler, for the dashboard and the metrics."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from distributed import Client

from ..corpus.corpus import Corpus
from ..corpus.errors import VoxmineError
from .dashboard import install
from .flight import unfit
from .task import check, version

log = logging.getLogger(__name__)

_EVERY = 0.5  # seconds
_REST = 2, 10  # between two counts lie so many seconds, and so many times what the last one took


@contextlib.contextmanager
def reporting(client: Client, current: Callable[[], Corpus | None], *, lasting: bool) -> Iterator[None]:
    """Counting reads the corpus, so it is done only while someone looks, and at the end for a `lasting` scheduler."""
    try:
        if lasting:
            client.run_on_scheduler(check, version(), ())
        client.run_on_scheduler(install)
    except VoxmineError:
        raise
    except Exception as error:
        raise unfit("The scheduler", error) from None
    stop = threading.Event()
    reporter = threading.Thread(target=_report, args=(client, current, stop), daemon=True)
    reporter.start()
    try:
        yield
    finally:
        stop.set()
        reporter.join()
    if lasting and (corpus := current()):
        _send(client, corpus, _count(corpus)[0])


def _report(client: Client, current: Callable[[], Corpus | None], stop: threading.Event) -> None:
    counting: Future | None = None
    due = 0.0
    with ThreadPoolExecutor(1) as counter:
        while client.status == "running" and not stop.wait(_EVERY):
            if not (corpus := current()):
                continue
            counts = None
            if counting and counting.done():
                (counts, took), counting = counting.result(), None
                due = time.monotonic() + max(_REST[0], _REST[1] * took)
            if _send(client, corpus, counts) and not counting and time.monotonic() >= due:
                counting = counter.submit(_count, corpus)


def _count(corpus: Corpus) -> tuple[dict[str, Any] | None, float]:
    from ..stages.counts import plain_counts

    start = time.monotonic()
    try:
        return plain_counts(corpus.store), time.monotonic() - start
    except (VoxmineError, OSError):  # the job itself will meet the fault, and report it
        return None, time.monotonic() - start


def _send(client: Client, corpus: Corpus, counts: dict[str, Any] | None) -> bool:
    """Returns whether someone is looking."""
    activity = corpus.activity
    job = activity and activity.as_json() | {"text": str(activity)}
    try:
        report = client.scheduler.voxmine_report
        return bool(client.sync(report, corpus=str(corpus), job=job, counts=counts, callback_timeout=5))
    except Exception:  # however the scheduler went, the job reports that
        return False
