"""Threads for work that waits on the network. None is ever waited for, so Ctrl-C stops a command at once."""

import itertools
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def concurrently(
    function: Callable[[Item], Result], items: Iterable[Item], width: int, *, ordered: bool = False
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, as they finish unless `ordered`. At most `width` are begun and not yet given."""
    turns: queue.SimpleQueue[tuple[Item, Future[Result]]] = queue.SimpleQueue()

    def work(item: Item, future: Future[Result]) -> None:
        try:
            future.set_result(function(item))
        except BaseException as error:
            future.set_exception(error)
        if not ordered:
            turns.put((item, future))

    waiting, running = iter(items), 0
    while True:
        for item in itertools.islice(waiting, width - running):
            begun: tuple[Item, Future[Result]] = item, Future()
            threading.Thread(target=work, args=begun, daemon=True).start()
            running += 1
            if ordered:
                turns.put(begun)
            elif not turns.empty():  # `items` may be slow to come, and a result should not wait for them
                break
        if not running:
            return
        item, future = turns.get()
        running -= 1
        yield item, future.result()
