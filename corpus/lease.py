"""One writer at a time, on any file system. The holder renews a file; a dead holder stops doing so."""

import contextlib
import json
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator

import psutil

from .activity import Activity
from .errors import BusyError
from .store import Store

log = logging.getLogger(__name__)

NAME, _DESKS = "lease.json", "desks"
RENEWAL = 3.0  # seconds
PATIENCE = 5  # renewals that a holder on another host may miss
_GIVES_WAY = threading.Event()


def give_way() -> None:
    """This process only works in the background, and any command that wants its corpus may end it."""
    _GIVES_WAY.set()


@contextlib.contextmanager
def lease(
    store: Store, dead: dict | None, claim: Callable[[], None], activity: Callable[[], Activity | None]
) -> Iterator[bool]:
    """Take a corpus that `refuse_if_held` found free but for a `dead` holder, and tell whether that was interrupted.

    `claim` settles a race between two that found it free. Each renewal tells others of the `activity`.
    """
    if _holder(store) != dead:
        dead = refuse_if_held(store)
    claim()
    with _holding(store, NAME, activity):
        yield bool(dead and not dead.get("gives_way"))


def answering(store: Store) -> contextlib.AbstractContextManager[None]:
    """Let it be known that people are answering. That keeps no writer out, except one that would erase votes."""
    return _holding(store, f"{_DESKS}/{uuid.uuid4().hex}.json", lambda: None)


def refuse_if_answering(store: Store) -> None:
    for name in (f"{_DESKS}/{name}" for name in store.names(_DESKS) if not name.startswith(".")):
        if (holder := _holder(store, name)) and _alive(holder):
            raise BusyError(
                f"Process {holder['pid']} on {holder['host']} is serving the labelling page for {store}. Stop it first."
            )


@contextlib.contextmanager
def _holding(store: Store, name: str, activity: Callable[[], Activity | None]) -> Iterator[None]:
    holder = {"corpus": str(store), "host": socket.gethostname(), "pid": os.getpid()}
    holder |= {"started": psutil.Process().create_time(), "gives_way": _GIVES_WAY.is_set()}
    done = threading.Event()

    def write() -> None:
        now = activity()
        store.replace(name, json.dumps(holder | {"renewed": time.time(), "activity": now and vars(now)}).encode())

    def renew() -> None:
        while not done.wait(RENEWAL):
            with contextlib.suppress(OSError):  # the job itself will meet the fault, and report it
                write()

    write()
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
        if (_holder(store, name) or {}).items() >= holder.items():  # not if it was taken for dead, and replaced
            store.remove([name])


def running(store: Store) -> Activity | None:
    """What the writer is doing, if there is one that lives."""
    holder = _holder(store)
    return Activity(**holder["activity"]) if holder and holder.get("activity") and _alive(holder) else None


def _alive(holder: dict) -> bool:
    here = holder["host"] == socket.gethostname()
    return _running(holder) if here else bool(time.time() - holder["renewed"] < 4 * PATIENCE * RENEWAL)


def _holder(store: Store, name: str = NAME) -> dict | None:
    try:
        holder = json.loads(store.read(name))
    except (FileNotFoundError, ValueError):
        return None
    return holder if holder.get("corpus") == str(store) else None  # a copy of a busy corpus is not busy


def refuse_if_held(store: Store) -> dict | None:
    """Returns the last holder, if that has not given the corpus back."""
    holder = _holder(store)
    while holder and holder.get("gives_way") and not _GIVES_WAY.is_set():
        if not (_running(holder) if holder["host"] == socket.gethostname() else _renewing(store, holder)):
            return holder
        with contextlib.suppress(psutil.Error):  # one on another host, or of another user, soon ends by itself
            if holder["host"] == socket.gethostname():
                psutil.Process(holder["pid"]).terminate()
        time.sleep(0.05)
        holder = _holder(store)
    if holder and (_running(holder) if holder["host"] == socket.gethostname() else _renewing(store, holder)):
        raise BusyError(
            f"Process {holder['pid']} on {holder['host']} is writing to {store}. Wait for it to end, or stop it."
        )
    return holder if _holder(store) else None  # it may have ended well while it was watched


def _running(holder: dict) -> bool:
    try:
        process = psutil.Process(holder["pid"])
        return bool(abs(process.create_time() - holder["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _renewing(store: Store, holder: dict) -> bool:
    """Watching for a change needs no agreement between two hosts' clocks."""
    log.info("Checking whether the command on %s is still alive", holder["host"])
    for _ in range(2 * PATIENCE):
        time.sleep(RENEWAL / 2)
        if (now := _holder(store)) != holder:
            return now is not None
    return False
