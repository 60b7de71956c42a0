"""On the scheduler: the dashboard's voxmine page, and the same counts among its Prometheus metrics."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
from tornado import web

from ..corpus.activity import duration

_WATCHED = 60  # seconds after a look during which counts are kept fresh
_SILENT = 10  # seconds after which a command that does not report has gone
_FRESH, _WAIT = 30, 8  # a scrape waits for counts that are older than the first, for at most the second
_CORPORA = 20  # that are remembered


class Board:
    """For each corpus, its running `job` or None, and its `counts` once there are any."""

    def __init__(self, scheduler: Any) -> None:
        self.scheduler, self.looked = scheduler, -float("inf")
        self.corpora: dict[str, dict[str, Any]] = {}

    def report(self, corpus: str, job: dict | None, counts: dict | None) -> bool:
        now = time.monotonic()
        entry = self.corpora.setdefault(corpus, {"counts": None, "counted": -float("inf")})
        entry |= {"job": job, "heard": now} | ({"counts": counts, "counted": now} if counts else {})
        if len(self.corpora) > _CORPORA:
            del self.corpora[next(iter(self.corpora))]
        return now - self.looked < _WATCHED

    def look(self) -> list[dict[str, Any]]:
        now = self.looked = time.monotonic()
        return [
            {"name": name, "counts": entry["counts"], "job": entry["job"] if now - entry["heard"] < _SILENT else None}
            for name, entry in reversed(self.corpora.items())
        ]

    async def fresh(self) -> None:
        start = self.looked = time.monotonic()
        while (now := time.monotonic()) - start < _WAIT and any(
            now - entry["heard"] < 2 and now - entry["counted"] > _FRESH for entry in self.corpora.values()
        ):
            await asyncio.sleep(0.1)

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import GaugeMetricFamily

        gauges = {
            name: GaugeMetricFamily(f"voxmine_{name}", text, labels=["corpus", *labels])
            for name, text, labels in (
                ("hours", "Hours harvested, measured, and of speech", ["state"]),
                ("failures", "Items that failed or were skipped", ["reason"]),
                ("labels", "Clips by their label's origin", ["attribute", "origin"]),
                ("progress_ratio", "The share of the running stage that is done", ["stage"]),
                ("times_real_time", "Seconds of audio that the running stage does a second", ["stage"]),
                ("seconds_left", "Until the running stage ends", ["stage"]),
            )
        }
        for corpus in self.look():
            for name, labels, value in _samples(corpus["counts"] or {}, corpus["job"]):
                if value is not None:
                    gauges[name].add_metric([corpus["name"], *labels], value)
        yield from gauges.values()


def _samples(counts: dict[str, Any], job: dict[str, Any] | None) -> Iterator[tuple[str, list[str], float | None]]:
    for name in ("hours", "failures"):
        yield from ((name, [key], value) for key, value in counts.get(name, {}).items())
    for attribute, origins in counts.get("labels", {}).items():
        yield from (("labels", [attribute, origin], clips) for origin, clips in origins.items())
    if job:
        yield "progress_ratio", [job["stage"]], job["total"] and job["done"] / job["total"]
        yield from ((name, [job["stage"]], job[name]) for name in ("times_real_time", "seconds_left"))


class _Handler(web.RequestHandler):
    def initialize(self, board: Board) -> None:
        self.board = board


class _Page(_Handler):
    """The whole page, or with `?counts` only the part that changes."""

    def get(self) -> None:
        import distributed.http

        folders = Path(__file__).parent, Path(distributed.http.__file__).parent / "templates"
        templates = jinja2.Environment(loader=jinja2.FileSystemLoader(folders), autoescape=True)
        name = "counts.html" if "counts" in self.request.arguments else "page.html"
        pages = ["voxmine", "status", "workers", "tasks", "system", "groups", "info"]
        workers = len(self.board.scheduler.workers)
        self.write(
            templates.get_template(name).render(
                corpora=self.board.look(), workers=workers, pages=pages, duration=duration
            )
        )


class _Metrics(_Handler):
    """Dask's own, and then ours."""

    async def get(self) -> None:
        from distributed.http.scheduler.prometheus.core import PrometheusHandler
        from prometheus_client import REGISTRY, generate_latest

        await self.board.fresh()
        PrometheusHandler(self.application, self.request, dask_server=self.board.scheduler)  # registers its collectors
        self.set_header("Content-Type", "text/plain; version=0.0.4")
        self.write(generate_latest(REGISTRY) + generate_latest(self.board))


def install(dask_scheduler: Any) -> None:
    """Once for each scheduler, whether it was started here or not."""
    if "voxmine_report" in dask_scheduler.handlers:
        return
    board = Board(dask_scheduler)
    dask_scheduler.handlers["voxmine_report"] = board.report
    routes = [(r"(?:/.*)?/voxmine", _Page, {"board": board}), (r"(?:/.*)?/metrics", _Metrics, {"board": board})]
    dask_scheduler.http_application.add_handlers(".*", routes)
    # Dask has no way to add a page to its navigation bar, so its template is given one more.
    with contextlib.suppress(KeyError, AttributeError, jinja2.TemplateNotFound):
        theirs = sys.modules["distributed.dashboard.components.scheduler"].env
        base = theirs.loader.get_source(theirs, "base.html")[0].replace(" in pages %}", " in ['voxmine'] + pages %}")
        theirs.loader = jinja2.ChoiceLoader([jinja2.DictLoader({"base.html": base}), theirs.loader])
