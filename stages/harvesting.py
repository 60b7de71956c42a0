"""`harvest`: fetch what remote sources offer, list what every source names, and identify each new file."""

import contextlib
import itertools
import logging
import os
import re
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.errors import VoxmineError, counted, listed
from ..corpus.forgotten import Forgotten
from ..corpus.recordings import stored_path
from ..corpus.settings import FILE, Source, changed
from ..corpus.store import Location, Store
from ..corpus.tables import Table
from ..harvest import listing
from ..harvest.addresses import host_of, without_secrets
from ..harvest.failures import TEMPORARY
from ..harvest.limits import BY_CHOICE
from ..harvest.patterns import compiled
from ..harvest.services import name_for, service_named
from .engine import Engine
from .erasing import keep_out
from .identifying import identify_files
from .importing import import_table
from .listings import check_labels, write_listings
from .problems import Problem, harvest_problems, name_problems
from .yields import DryRun, Yield

if TYPE_CHECKING:
    from .ledger import Ledger

log = logging.getLogger(__name__)

SOURCE_OPTIONS = tuple(name for name in Source.__struct_fields__ if name not in ("name", "location"))
_LIMITS = ("languages", "max_items", "max_hours", "min_seconds", "max_seconds")
_OWN_SPEAKERS = ("common-voice", "commons", "librivox")  # services whose ids mean the same person in every source
Urls = Mapping[str, str | None]


@dataclass(frozen=True)
class Harvested:
    files: int
    recordings: int
    new_files: int
    fetched: Yield
    problems: list[Problem]

    def __str__(self) -> str:
        now = [f"{counted(self.new_files, 'file')} read now"] * (self.new_files > 0 or not self.fetched.items)
        now += [f"{self.fetched} fetched now"] * (self.fetched.items > 0)
        waiting = sum(problem.reason in TEMPORARY for problem in self.problems)
        held = f"{counted(self.recordings, 'recording')} in {counted(self.files, 'file')}"
        lines = ["; ".join([held, *now]), *self.fetched.refusals()]
        return "\n".join(lines + [f"{waiting:,} failed for now; harvest again to try them"] * (waiting > 0))


def harvest(
    corpus: Location,
    *sources: Location,
    dry_run: bool = False,
    retry: bool = False,
    engine: Engine | None = None,
    **options: Any,
) -> Harvested | DryRun:
    """Add sources to a corpus, or with none look again at those that it has. Only what is new is fetched or read.

    `options` are the fields of `corpus.settings.Source`. They are recorded for the sources named, or for all.
    """
    if stray := options.keys() - set(SOURCE_OPTIONS):
        raise TypeError(f"harvest() got an unexpected keyword argument {min(stray)!r}")
    locations, options = list(dict.fromkeys(map(locate, sources))), _checked(options)
    if dry_run:
        existing = Corpus(corpus) if not locations or Store.at(corpus).exists(FILE) else None
        return _dry_run(existing, _sources(existing, locations, options)[1], retry)
    with writing(corpus, create=bool(locations)) as opened:
        before = opened.settings.sources
        every, chosen = _sources(opened, locations, options)
        by_speaker, remote = _list_local(opened, chosen)
        opened.record(sources=every)
        fetched, failed = _fetch(opened, remote, before, engine, retry) if remote else (Yield(), [])
        new_files = identify_files(opened, chosen, engine, retry=retry)
        if kept_out := keep_out(opened):
            log.info("%s files or rows are left out, since they were forgotten", f"{kept_out:,}")
        with Catalogue(opened) as catalogue:
            for table in by_speaker:
                import_table(catalogue, table, opened.settings.attributes)
            files, recordings = catalogue.rows(
                "SELECT count(DISTINCT path) FILTER (NOT gone), count(DISTINCT recording_id) FROM entries WHERE current"
            )[0]
            problems = failed + harvest_problems(catalogue)
    name_problems(problem for problem in problems if problem.reason not in BY_CHOICE)  # those are summed up
    if not recordings:
        places = listed(without_secrets(source.location) for source in chosen)
        remedy = "See the reasons above" if remote and problems else "Check the paths"
        if opened.log.shards("forgotten"):
            remedy += ". What was forgotten stays out"
        remedy = ". ".join(fetched.refusals()) or remedy
        raise VoxmineError(f"No audio was {'taken from' if remote else 'found in'} {places}. {remedy}.")
    return Harvested(files, recordings, new_files, fetched, problems)


def locate(source: Location) -> str:
    name = os.fspath(source)
    if name.lower().startswith("file://"):
        name = urllib.parse.unquote(urllib.parse.urlsplit(name).path)
    if not listing.is_remote(name):
        return listing.locate(name)
    return re.sub(r"^\w+(?=://)", lambda scheme: scheme[0].lower(), name.strip())


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("pattern"):
        compiled(options["pattern"])
    if options.get("service"):
        service_named(options["service"])
    if options.get("rttm"):
        options["rttm"] = listing.locate(options["rttm"])
    if names := options.get("languages"):
        from ..harvest.languages import known_language

        names = re.split(r"\s*,\s*", names if isinstance(names, str) else ",".join(names))
        options["languages"] = [] if "any" in names else list(dict.fromkeys(map(known_language, names)))
    changed(Source("checked", ""), **options)
    return options | {"columns": options.get("columns") or None}


def _sources(
    corpus: Corpus | None, locations: Sequence[str], options: Mapping[str, Any]
) -> tuple[list[Source], list[Source]]:
    """All of the corpus's sources as they will be recorded, and those to harvest now."""
    recorded = [_anchored(source, corpus) for source in corpus.settings.sources] if corpus else []
    known = {source.location: source for source in recorded}
    forgotten = Forgotten(corpus)
    for location in locations or list(known):
        if forgotten.has("source", location):
            raise VoxmineError(f"{without_secrets(location)} was removed from this corpus for good. Leave it out.")
        source = changed(known.get(location) or Source(_name(location, known.values()), location), **options)
        service = source.service or name_for(location, local=not source.remote)
        speakers = source.speakers or (service if service in _OWN_SPEAKERS else None)
        known[location] = changed(source, service=service, speakers=speakers)
    if not known:
        raise VoxmineError(f"{corpus} has no sources. Name a file, a folder, a glob, a table or a URL.")
    return list(known.values()), [known[location] for location in locations or known]


def _anchored(source: Source, corpus: Corpus) -> Source:
    """A path that someone typed into `voxmine.toml` is relative to that file."""

    def whole(path: str | None) -> str | None:
        return path and os.path.normpath(Path(corpus.store.root, Path(path).expanduser()))

    return changed(source, location=None if source.remote else whole(source.location), rttm=whole(source.rttm))


def _name(location: str, others: Iterable[Source]) -> str:
    """A short name for a source: what its speakers' ids are qualified with where two sources use the same ones."""
    words = stored_path(Path(location).stem)
    if host_of(location):
        words = f"{host_of(location)} {Path(urllib.parse.urlsplit(location).path).stem}".removeprefix("www.")
    stem = re.sub(r"\W+", "-", words, flags=re.ASCII).strip("-")[:60] or "source"
    names, taken = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2))), {s.name for s in others}
    return next(name for name in names if name not in taken)


def _table(source: Source) -> tuple[Table | None, Urls]:
    """The source as a table, if it is one, and the URLs in it with their rows' licences."""
    table = None if source.service else listing.table_at(source.location, source.columns)
    rows = range(len(table)) if table else ()
    return table, {url: table.cell("licence", row) for row in rows if table and (url := table.url(row))}


def _list_local(corpus: Corpus, sources: Sequence[Source]) -> tuple[list[Table], list[tuple[Source, Urls | None]]]:
    """Replace the listings that need no download, all or none.

    Returns the tables that are about speakers and name no files, and the sources that have something to fetch.
    """
    by_speaker, remote, added, removed = list[Table](), list[tuple[Source, Urls | None]](), list[str](), list[str]()
    for source in sources:
        table, urls = _table(source)
        if table is not None and "file" not in table.columns:
            by_speaker.append(table)
            continue
        if table is not None:
            check_labels(corpus, table)
        if source.remote or urls:
            remote.append((source, urls or None))
            continue
        if not source.service and any(getattr(source, name) for name in _LIMITS):
            log.warning("Limits apply to what a service lists. All of %s is taken.", source.location)
        added, removed = added + write_listings(corpus, source, table), removed + corpus.log.shards(_listings(source))
    corpus.log.commit(added, removed)
    return by_speaker, remote


def _listings(source: Source) -> str:
    return f"listings/{source.name}"


def _fetch(
    corpus: Corpus,
    remote: Sequence[tuple[Source, Urls | None]],
    before: Sequence[Source],
    engine: Engine | None,
    retry: bool,
) -> tuple[Yield, list[Problem]]:
    """A new source that turns out to be a mistake is not kept. Returns what was wrong with those, too."""
    from .fetching import Fetcher
    from .ledger import Ledger

    if engine:
        engine.attend(corpus)
    on_workers = any(source.download == "workers" for source, _ in remote)
    new = [source for source, _ in remote if source.remote and source.name not in {known.name for known in before}]
    with contextlib.closing(Ledger(corpus, retry=retry)) as ledger:
        try:
            fetched = Fetcher(ledger, Forgotten(corpus), engine, on_workers=on_workers).fetch(remote)
        except VoxmineError:
            _drop(corpus, [source for source in new if not ledger.totals(source)[0]])
            raise
        finally:
            _list_fetched(corpus, [source for source, _ in remote if source in corpus.settings.sources], ledger)
        failures = {source.name: failure for source in new if (failure := ledger.mistake(source))}
    _drop(corpus, [source for source in new if source.name in failures])
    return fetched, [Problem(*failure) for failure in failures.values()]


def _list_fetched(corpus: Corpus, sources: Sequence[Source], ledger: "Ledger") -> None:
    added = [shard for source in sources for shard in write_listings(corpus, source, _table(source)[0], ledger)]
    corpus.log.commit(added, [shard for source in sources for shard in corpus.log.shards(_listings(source))])


def _drop(corpus: Corpus, sources: Sequence[Source]) -> None:
    if sources:
        corpus.log.commit(remove=[shard for source in sources for shard in corpus.log.shards(f"items/{source.name}")])
        corpus.record(sources=[source for source in corpus.settings.sources if source not in sources])


def _dry_run(corpus: Corpus | None, sources: Sequence[Source], retry: bool) -> DryRun:
    from .fetching import Fetcher
    from .ledger import Ledger
    from .listings import local_items

    remote, local = list[tuple[Source, Urls | None]](), 0
    for source in sources:
        table, urls = _table(source)
        remote += [(source, urls or None)] * bool(source.remote or urls)
        if table is not None:
            local += len({row.path for row in listing.rows_of(table) if not row.url})
        elif not source.remote:
            local += sum(1 for _ in (local_items(source) if source.service else listing.files_at(source.location)))
    with contextlib.closing(Ledger(corpus, writes=False, retry=retry)) as ledger:
        return DryRun(Fetcher(ledger, Forgotten(corpus), None, on_workers=False).fetch(remote), local)
