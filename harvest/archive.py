"""The Internet Archive: an item, a collection or a search."""

import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

import httpx

from .addresses import origin_of, suffix_of, within
from .failures import UNAVAILABLE, Failure
from .items import Item, Lead, amount, several, without_markup
from .web import Web, successful

HOME, PREFIX = "https://archive.org", "archive:"
_ITEM = re.compile(r"/(?:details|metadata)/([^/?#]+)")
_VIDEO = {".3gp", ".avi", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".wmv"}


class Archive:
    def claims(self, location: str) -> bool:
        own = within(location, "archive.org") and not within(location, "web.archive.org")
        return location.startswith(PREFIX) or (own and bool(re.search(r"\.org/(details/|metadata/|search)", location)))

    def items(self, location: str, web: Web) -> Iterator[Item | Lead]:
        home, parts = origin_of(location, HOME), urllib.parse.urlsplit(location)
        asked = urllib.parse.parse_qs(parts.query).get("query", [])
        if location.startswith(PREFIX):
            return _search(home, [location.removeprefix(PREFIX)], web)
        if not (named := _ITEM.match(parts.path)):
            return _search(home, asked, web)
        identifier = urllib.parse.unquote(named[1])
        record = web.json(f"{home}/metadata/{named[1]}", check=_check)
        if not record or record.get("is_dark"):
            raise Failure("not found", "it was withdrawn" if record else f"the Archive has no item {identifier}")
        if "collection" in several(record["metadata"].get("mediatype")):
            return _search(home, [f"collection:{identifier}", *asked], web)
        return _recordings(home, identifier, record)


def _check(answer: Any, response: httpx.Response) -> None:
    if isinstance(answer, dict) and answer.get("error"):
        raise Failure(UNAVAILABLE if response.is_success else "refused", f"the Archive says: {answer['error']!s:.200}")
    successful(response)


def _search(home: str, terms: list[str], web: Web) -> Iterator[Lead]:
    if not "".join(terms).strip():
        raise Failure("malformed", "give an item, a collection or a search, as in archive:collection:NAME")
    terms = terms + ["mediatype:audio"] * ("mediatype:" not in "".join(terms))
    query = {"q": " AND ".join(f"({term})" for term in terms), "fields": "identifier", "count": 1000}
    cursor, total, seen = dict[str, str](), None, set[str]()
    while True:
        page, before = web.json(f"{home}/services/search/v1/scrape", query | cursor, _check), len(seen)
        total = amount(page.get("total")) if total is None else total
        for found in page.get("items", []):
            seen.add(found["identifier"])
            yield Lead(f"{home}/details/{urllib.parse.quote(found['identifier'], safe='')}")
        if not page.get("cursor") or (len(seen) == before and page["cursor"] == cursor.get("cursor")):
            break
        if page.get("items") and len(seen) == before:
            break
        cursor = {"cursor": page["cursor"]}
    if len(seen) < (total or 0):
        raise Failure(UNAVAILABLE, f"the search ended after {len(seen):,} of {total:,.0f} items")


def _recordings(home: str, identifier: str, record: dict[str, Any]) -> Iterator[Item]:
    """One file for each original: the original itself if it is open audio, and else the largest made from it."""
    about, files = record["metadata"], {file["name"]: file for file in record.get("files", [])}
    families: dict[str, list[dict[str, Any]]] = {}
    for name, file in files.items():
        if suffix_of(urllib.parse.quote(name, safe="")) and not re.search(r"_sample\.\w+$", name):
            for _ in range(10):
                name = next(iter(several(files.get(name, {}).get("original"))), name)
            families.setdefault(name, []).append(file)
    page, creators = f"{home}/details/{urllib.parse.quote(identifier, safe='')}", several(about.get("creator"))
    for original, family in families.items():
        file = min(
            family, key=lambda f: (_private(f), _is_video(f), f["name"] != original, -(amount(f.get("size")) or 0))
        )
        title = next(iter(several(file.get("title")) + several(about.get("title"))), None)
        yield Item(
            key=f"{page}#{original}",
            url=page.replace("/details/", "/download/", 1) + "/" + urllib.parse.quote(file["name"]),
            licence=" AND ".join(several(about.get("licenseurl"))) or " ".join(several(about.get("rights"))),
            credit=", ".join(map(str, filter(None, (*creators, title, page)))),
            seconds=next(filter(None, (amount(f.get("length")) for f in [file, *family])), None),
            size=amount(file.get("size")),
            checksum=file.get("md5") and f"md5:{file['md5']}",
            language=next(iter(several(about.get("language"))), None),
            refusal=("forbidden", "it needs a login") if _private(file) else None,
            metadata={
                "title": title,
                "description": without_markup(" ".join(map(str, several(about.get("description"))))),
                "tags": [tag for subject in several(about.get("subject")) for tag in str(subject).split(";")],
                "comments": [review.get("reviewbody") for review in several(record.get("reviews"))[:100]],
                "uploader": creators[0] if creators else identifier,
                "collection": several(about.get("collection")),
                "date": about.get("date"),
            },
        )


def _private(file: dict[str, Any]) -> bool:
    return str(file.get("private", "false")).lower() != "false"


def _is_video(file: dict[str, Any]) -> bool:
    return suffix_of(urllib.parse.quote(file["name"], safe="")) in _VIDEO
