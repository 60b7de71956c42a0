"""Everything that one source offers, in its order, with its leads opened side by side."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from ..corpus.errors import VoxmineError
from ..harvest.addresses import host_of, suffix_of
from ..harvest.failures import Failure
from ..harvest.items import Item, Lead, field_text
from ..harvest.limits import length_refusal, refusal
from ..harvest.services import name_for, service_named
from ..harvest.web import Web
from .threads import concurrently

_DEEPEST = 4  # leads within leads
_MOST_FROM_A_LEAD = 20_000


@dataclass(frozen=True)
class Offer:
    """An item, the lead that it came from, and whether a private address may be reached for it."""

    item: Item
    lead: str | None
    inside: bool


@dataclass(frozen=True)
class Opened:
    """The end of a lead, or with none of the source: how many items it had, or why it could not be read."""

    lead: Lead | None
    items: int = 0
    failure: Failure | None = None


@dataclass(frozen=True)
class _Way:
    lead: Lead
    inside: bool


Found = Offer | Opened | _Way


class Offers:
    """`urls` are a table's, with their rows' licences. `is_new` says which leads to open.

    Only a `thorough` reading asks for the metadata that costs more requests.
    """

    def __init__(
        self, web: Web, urls: Mapping[str, str | None] | None, is_new: Callable[[Lead], bool], *, thorough: bool
    ) -> None:
        self.web, self.urls, self.is_new, self.thorough = web, urls, is_new, thorough

    def __iter__(self) -> Iterator[Offer | Opened]:
        location = self.web.source.location
        if self.urls is None:
            found = self._read(None, True)
        else:
            named = (
                Offer(Item(url, url, named=True), None, True) if _is_audio(url) else _Way(Lead(url), True)
                for url in self.urls
            )
            found = itertools.chain(named, [Opened(None)])
        return self._expanded(found, self.web.pace(location).at_once, 0)

    def _expanded(self, found: Iterable[Found], width: int, depth: int) -> Iterator[Offer | Opened]:
        for is_way, run in itertools.groupby(found, lambda entry: isinstance(entry, _Way)):
            if not is_way:
                yield from (entry for entry in run if not isinstance(entry, _Way))
                continue
            ways = (way for way in run if isinstance(way, _Way) and depth < _DEEPEST and self.is_new(way.lead))
            first = list(itertools.islice(ways, 1))
            width = min(width, self.web.pace(first[0].lead.url).at_once) if first else width
            for _, entries in concurrently(self._open, itertools.chain(first, ways), width, ordered=True):
                yield from self._expanded(entries, width, depth + 1)

    def _open(self, way: _Way) -> Iterable[Found]:
        """In a thread. A lead that turns out to be a list of leads is read on only as they are wanted."""
        if refused := self.urls is None and length_refusal(self.web.source, way.lead.seconds):
            return [Opened(way.lead, failure=Failure(*refused))]
        entries, head = self._read(way.lead, way.inside), list[Found]()
        for entry in itertools.islice(entries, _MOST_FROM_A_LEAD):
            head.append(entry)
            if isinstance(entry, _Way):
                break
        if self.urls is None:
            return itertools.chain(head, entries)
        first, last = head[0], head[-1]
        if isinstance(last, Opened) and last.failure:
            return [last]
        if isinstance(first, Offer) and len(head) == 2 and isinstance(last, Opened):
            return [replace(first, item=replace(first.item, key=way.lead.url)), last]
        return [Opened(way.lead, failure=Failure("not one recording", "make it a source of its own, and not a row"))]

    def _read(self, lead: Lead | None, inside: bool) -> Iterator[Found]:
        web, count, nested = self.web.branch(inside), 0, False
        location = lead.url if lead else web.source.location
        try:
            service = service_named(web.source.service or name_for(location) or "")
            for entry in service.items(location, web):
                if isinstance(entry, Lead):
                    nested = True
                    yield _Way(replace(entry, url=field_text(entry.url) or ""), web.inside)
                else:
                    count += 1
                    yield Offer(self._completed(entry, location), lead.url if lead else None, web.inside)
        except Failure as failure:
            yield Opened(lead, failure=failure)
        except VoxmineError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
            yield Opened(lead, failure=Failure("malformed", f"its answer is not as expected: {error!r:.200}"))
        else:
            if not (lead and nested):  # a list of leads may grow, so it is never done with
                yield Opened(lead, count)

    def _completed(self, item: Item, location: str) -> Item:
        """In plain text, and with all its metadata if it is wanted."""
        texts = {name: field_text(getattr(item, name)) for name in ("key", "version", "language", "speaker", "licence")}
        item = replace(item, **texts)  # type: ignore[arg-type]
        if self.urls and not item.licence:
            item = replace(item, licence=self.urls.get(location))
        more = item.more() if item.more and self.thorough and not refusal(self.web.source, item) else {}
        return replace(item, more=None, metadata={**item.metadata, **more})


def _is_audio(url: str) -> bool:
    return bool(suffix_of(url) and host_of(url)) and name_for(url) == "link"
