"""Each source's listings: the files and spans that it names now, with what is known about them."""

import itertools
import logging
import os
import urllib.parse
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ..corpus import schemas
from ..corpus.attributes import WELL_KNOWN, Vocabulary
from ..corpus.corpus import Corpus
from ..corpus.errors import VoxmineError
from ..corpus.forgotten import Forgotten
from ..corpus.recordings import real_path, stored_path
from ..corpus.settings import Source
from ..corpus.store import ShardWriter
from ..corpus.tables import MEANINGS, Table
from ..harvest import listing
from ..harvest.addresses import without_secrets
from ..harvest.cues import Cue
from ..harvest.items import Item, field_text, plain_metadata
from ..harvest.licences import normalised
from ..harvest.listing import Listing
from ..harvest.patterns import fields_in
from ..harvest.turns import SIDECARS, Sidecars, read_rttm
from .importing import values_of
from .problems import Problem, name_problems

if TYPE_CHECKING:
    from .ledger import Ledger

log = logging.getLogger(__name__)


def write_listings(corpus: Corpus, source: Source, table: Table | None, ledger: "Ledger | None" = None) -> list[str]:
    """Shards to replace the source's own. `ledger` holds its downloads, if it has any."""
    earlier, absent = corpus.log.shards(f"listings/{source.name}"), False
    if table is not None:
        found = _table_rows(source, table, ledger)
    elif source.remote:
        found = map(_downloaded, ledger.kept(source)) if ledger else iter(())
    elif absent := not listing.exists(source.location):
        log.warning("The source %s has gone. Its clips are kept.", source.location)
        found = iter(())
    elif source.service:
        found = local_items(source)
    else:
        found = (row for row in listing.files_at(source.location) if row.path.suffix.lower() not in SIDECARS)
    rows = _rows(source, found, Forgotten(corpus))
    if table is None and not source.remote:  # a file that has left a folder is remembered; a table's row is meant to go
        rows = itertools.chain(rows, _remembered(corpus, earlier, everything=absent))
    with ShardWriter(corpus.store, f"listings/{source.name}", schemas.LISTINGS) as writer:
        while batch := list(itertools.islice(rows, 2000)):
            writer.add(pa.Table.from_pylist(batch, schemas.LISTINGS))
    return writer.shards


def local_items(source: Source) -> Iterator[Listing]:
    """What a service lists on this machine, within the source's limits."""
    from ..harvest.limits import is_full, refusal
    from ..harvest.services import service_named

    count, seconds = 0, 0.0
    items: Iterable[Any] = service_named(source.service or "").items(source.location, None)  # type: ignore[arg-type]
    for row, item in enumerate(items, 1):
        if is_full(source, count, seconds):
            return
        if isinstance(item, Item) and not refusal(source, item):
            path = Path(item.url).absolute()
            count, seconds = count + 1, seconds + (item.seconds or getattr(stat_of(path), "st_size", 0) / 6000)
            texts = {name: field_text(getattr(item, name)) for name in ("speaker", "text", "licence", "credit")}
            metadata = plain_metadata(item)
            untrusted = [] if item.named else list(metadata)
            yield Listing(row, item.page or path.name, path, metadata=metadata, untrusted=untrusted, **texts)  # type: ignore[arg-type]


def _downloaded(row: dict[str, Any]) -> Listing:
    known = {name: row[name] for name in ("speaker", "text", "licence", "credit", "seconds", "metadata")}
    cues = [Cue(**cue) for cue in row["cues"]]
    untrusted = [] if row["named"] else list(row["metadata"])
    return Listing(
        row["row"], row["name"], Path(row["kept"]), cues=cues, untrusted=untrusted, gone=not row["here"], **known
    )


def _table_rows(source: Source, table: Table, ledger: "Ledger | None") -> Iterator[Listing]:
    """A row that names a URL is listed once that has arrived. What the table says outranks what the site said."""
    waiting: dict[str, list[Listing]] = {}
    for row in listing.rows_of(table):
        if row.url:
            waiting.setdefault(row.url, []).append(row)
        else:
            yield row
    for kept in ledger.kept(source) if ledger and waiting else ():
        site = _downloaded(kept)
        for row in waiting.get(kept["key"], ()):
            own = {name: value for name in ("speaker", "text", "licence", "credit") if (value := getattr(row, name))}
            place = {"row": row.row, "name": without_secrets(row.name), "start": row.start, "end": row.end}
            untrusted = [key for key in site.metadata if key not in row.metadata]
            yield replace(site, metadata={**site.metadata, **row.metadata}, untrusted=untrusted, **own, **place)  # type: ignore[arg-type]


def _rows(source: Source, found: Iterable[Listing], forgotten: Forgotten) -> Iterator[dict[str, Any]]:
    sidecars, listed, unmatched = Sidecars(read_rttm(source.rttm) if source.rttm else {}), 0, list[Problem]()
    shared_names = source.speakers not in (None, source.service)
    for whole in found:
        listed += 1
        if source.pattern:
            place = str(whole.path) if whole.path.is_absolute() else urllib.parse.unquote(whole.name.partition("?")[0])
            fields = fields_in(source.pattern, stored_path(place))
            unmatched += [Problem(whole.name, "unmatched", f"its path is not like {source.pattern}")] * (not fields)
            own = {name: getattr(whole, name) or fields.get(name) for name in ("speaker", "text")}
            rest = {name: value for name, value in fields.items() if name not in own}
            stated = {key: value for key, value in whole.metadata.items() if key not in whole.untrusted}
            untrusted = [key for key in whole.untrusted if key not in rest]
            whole = replace(whole, metadata={**whole.metadata, **rest, **stated}, untrusted=untrusted, **own)  # type: ignore[arg-type]
        for row in sidecars.divided(whole, shared_names=shared_names):
            if not forgotten.has("speaker", row.speaker and f"{source.speakers or source.name}/{row.speaker}"):
                yield _row(source, row)
    if listed and len(unmatched) == listed:
        raise VoxmineError(
            f"No path is like the pattern {source.pattern!r}; the first is {unmatched[0].item}. Mend it."
        )
    name_problems(unmatched, "they are unlike the pattern")
    if listed and source.rttm and not sidecars.matched:
        raise VoxmineError(
            f"{source.rttm} is about none of the files of {source.location}: it names {min(sidecars.rttm)}. "
            "Its second field should be a file's name, with or without the ending."
        )


def _row(source: Source, row: Listing) -> dict[str, Any]:
    gone = stat_of(row.path) is None if row.path.is_absolute() else row.gone
    place = {"source": source.name, "name": stored_path(row.name), "path": stored_path(row.path), "gone": gone}
    terms = {"licence": normalised(row.licence or source.own_licence), "cues": [cue._asdict() for cue in row.cues]}
    return vars(row) | place | terms


def _remembered(corpus: Corpus, shards: list[str], *, everything: bool) -> Iterator[dict[str, Any]]:
    """Earlier listings whose files have gone, or all of them."""
    for batch in corpus.store.dataset(shards, schemas.LISTINGS).to_batches():
        gone = [stat_of(real_path(path)) is None for path in batch["path"].to_pylist()]
        batch = batch.set_column(batch.schema.get_field_index("gone"), "gone", pa.array(gone, pa.bool_()))
        yield from (batch if everything else batch.filter(batch["gone"])).to_pylist()


def stat_of(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (OSError, ValueError):
        return None


def check_labels(corpus: Corpus, table: Table) -> None:
    """Say how each column was read, and refuse a value that its attribute cannot have."""
    attributes = {attribute.key: attribute for attribute in corpus.settings.attributes}
    for key in attributes.keys() & table.columns.keys():
        values_of(table, Vocabulary(attributes[key], table.columns[key]))
    readings = []
    for key, header in table.headers.items():
        meaning = key if key in MEANINGS else "labels" if key in attributes or key in WELL_KNOWN else "metadata"
        readings.append(f"{header} as {meaning}")
    log.info("%s: %s rows; read %s", table.path.name, f"{len(table):,}", ", ".join(readings))
    blank = (table.where(i) for i in range(len(table)) if not table.cell("file", i))
    name_problems((Problem(where, "skipped", "it names no file") for where in blank), "they name no file")
