"""LibriVox: audio books, by the catalogue's filters or by a book's page."""

import itertools
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

import httpx

from ..corpus.errors import unknown
from .addresses import origin_of, within
from .failures import Failure
from .items import Item, amount, several, without_markup
from .web import Web, successful

HOME, PREFIX = "https://librivox.org", "librivox:"
_FILTERS, _PAGE = ("id", "title", "author", "genre", "since"), 50


class LibriVox:
    def claims(self, location: str) -> bool:
        return location.startswith(PREFIX) or within(location, "librivox.org")

    def items(self, location: str, web: Web) -> Iterator[Item]:
        home, seen = origin_of(location, HOME), set[str]()
        query = _filters(location, web) | {"format": "json", "extended": 1, "limit": _PAGE}
        offset = 0
        while books := web.json(f"{home}/api/feed/audiobooks/", query | {"offset": offset}, _check).get("books"):
            if not (new := [book for book in books if str(book["id"]) not in seen]):
                return
            seen.update(str(book["id"]) for book in new)
            offset += len(books)
            yield from itertools.chain.from_iterable(_sections(home, book) for book in new)


def _filters(location: str, web: Web) -> dict[str, Any]:
    if location.startswith(PREFIX):
        filters = dict(urllib.parse.parse_qsl(location.removeprefix(PREFIX), keep_blank_values=True))
        for name in filters.keys() - set(_FILTERS):
            raise unknown("LibriVox filter", name, (f"{PREFIX}{known}=" for known in _FILTERS))
        return filters
    parts = urllib.parse.urlsplit(location)
    if parts.path.startswith("/api/"):
        return {name: value for name, value in urllib.parse.parse_qsl(parts.query) if name in _FILTERS}
    # A book's page does not hold its id in its address, but it links to the book's feed.
    book = re.search(r"/rss/(\d+)", location) or re.search(
        r"/rss/(\d+)", web.read(location)[0].decode(errors="replace")
    )
    if not book:
        raise Failure("malformed", f"it is not a book's page; give that, or a filter such as {PREFIX}author=NAME")
    return {"id": book[1]}


def _check(answer: Any, response: httpx.Response) -> None:
    if "could not be found" not in str(answer.get("error")):  # which is how the catalogue ends
        successful(response)


def _sections(home: str, book: dict[str, Any]) -> Iterator[Item]:
    authors = [f"{a.get('first_name') or ''} {a.get('last_name') or ''}".strip() for a in several(book.get("authors"))]
    for section in sorted(
        several(book.get("sections")), key=lambda section: amount(section.get("section_number")) or 0
    ):
        readers = several(section.get("readers"))
        names = [reader["display_name"] for reader in readers if reader.get("display_name")]
        stated = section.get("language")
        if section.get("listen_url"):
            yield Item(
                key=f"{home}/section/{section['id']}",
                url=section["listen_url"],
                licence="public domain",
                credit=", ".join(filter(None, (*names, "LibriVox", book.get("title"), book.get("url_librivox")))),
                seconds=amount(section.get("playtime")),
                # A section that has no language of its own reports English.
                language=book.get("language") if stated in (None, "", "English") else stated,
                speaker=readers[0].get("reader_id") if len(readers) == 1 else None,
                # Titles and summaries are about the story, so they are kept out of the fields that rules read.
                metadata={
                    "book": book.get("title"),
                    "section": section.get("title"),
                    "summary": without_markup(book.get("description")),
                    "authors": authors,
                    "genres": [genre.get("name") for genre in several(book.get("genres"))],
                    "channel": book.get("url_librivox") or f"book {book['id']}",
                },
            )
