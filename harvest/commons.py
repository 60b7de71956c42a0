"""Wikimedia Commons: a file, a category with those under it, or a search. Lingua Libre is one of its categories."""

import collections
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

import httpx

from ..corpus.errors import VoxmineError
from .addresses import origin_of, within
from .failures import UNAVAILABLE, Failure
from .items import Item, amount, without_markup
from .languages import three_letters
from .licences import normalised
from .web import Web, retry_after, successful

HOME, PREFIX, LINGUA_LIBRE = "https://commons.wikimedia.org", "commons:", "lingualibre:"
_DEEPEST, _MOST_EMPTY = 4, 200  # levels of categories, which soon stray from their subject; answers with nothing new
_QUERY = {"action": "query", "format": "json", "formatversion": 2, "maxlag": 5}
_FILES = {
    "prop": "imageinfo|revisions",
    "iiprop": "url|size|mime|mediatype|sha1|user|extmetadata",
    "iiextmetadatafilter": "License|LicenseShortName|LicenseUrl|Artist|Attribution|ImageDescription|Categories",
    "rvprop": "content",
    "rvslots": "main",
}


class Commons:
    def claims(self, location: str) -> bool:
        return location.startswith((PREFIX, LINGUA_LIBRE)) or within(location, "commons.wikimedia.org")

    def items(self, location: str, web: Web) -> Iterator[Item]:
        if not web.source.contact:
            raise VoxmineError(
                "Wikimedia asks who is harvesting. Give your own address, as in --contact you@example.org."
            )
        api, title = f"{origin_of(location, HOME)}/w/api.php", _title(location)
        if title.lower().startswith("category:"):
            pages = _category(api, title, web)
        elif title.lower().startswith("file:"):
            pages = _pages(api, _FILES | {"titles": title}, web)
        else:
            search = {"generator": "search", "gsrnamespace": 6, "gsrlimit": 50, "gsrsearch": f"filetype:audio {title}"}
            pages = _pages(api, _FILES | search, web)
        return filter(None, map(_item, pages))


def _title(location: str) -> str:
    if location.startswith(LINGUA_LIBRE):
        return f"Category:Lingua Libre pronunciation-{three_letters(location.removeprefix(LINGUA_LIBRE))}"
    if location.startswith(PREFIX):
        return location.removeprefix(PREFIX)
    parts = urllib.parse.urlsplit(location)
    asked = dict(urllib.parse.parse_qsl(parts.query))
    title = asked.get("search") or asked.get("title") or urllib.parse.unquote(parts.path.partition("/wiki/")[2])
    if not title:
        raise Failure("malformed", "give the page of a file, a category or a search")
    return title.replace("_", " ")


def _category(api: str, title: str, web: Web) -> Iterator[dict[str, Any]]:
    waiting, seen = collections.deque([(title, 0)]), {title}
    while waiting:
        title, depth = waiting.popleft()
        members = {"generator": "categorymembers", "gcmtitle": title}
        yield from _pages(api, _FILES | members | {"gcmtype": "file", "gcmlimit": 50}, web)
        for page in _pages(api, members | {"gcmtype": "subcat", "gcmlimit": 500}, web) if depth < _DEEPEST else ():
            if page["title"] not in seen:
                seen.add(page["title"])
                waiting.append((page["title"], depth + 1))


def _pages(api: str, query: dict[str, Any], web: Web) -> Iterator[dict[str, Any]]:
    """A batch's pages come in parts, which are merged until the batch is complete."""
    batch, seen, following, empty = dict[str, dict[str, Any]](), set[str](), dict[str, Any](), 0
    while empty < _MOST_EMPTY:
        answer = web.json(api, _QUERY | query | following, _check)
        for page in answer.get("query", {}).get("pages", []):
            batch[page["title"]] = page | batch.get(page["title"], {})
        following, empty = answer.get("continue"), empty + 1
        if "batchcomplete" in answer or not following:
            empty *= seen.issuperset(batch)
            yield from (page for title, page in batch.items() if title not in seen)
            seen.update(batch)
            batch.clear()
        if not following:
            return
    raise Failure("malformed", f"{_MOST_EMPTY} answers in a row brought nothing new")


def _check(answer: Any, response: httpx.Response) -> None:
    if error := answer.get("error"):
        busy = re.match("maxlag|ratelimited|readonly|internal_api|cirrussearch-(too|backend)", str(error.get("code")))
        detail = f"Wikimedia says: {error.get('info')!s:.200}"
        raise Failure(UNAVAILABLE, detail, retry_after(response, 5)) if busy else Failure("refused", detail)
    successful(response)


def _item(page: dict[str, Any]) -> Item | None:
    info = (page.get("imageinfo") or [{}])[0]
    if info.get("mediatype") != "AUDIO" or not info.get("url"):
        return None
    about = {name: without_markup(cell.get("value")) for name, cell in (info.get("extmetadata") or {}).items()}
    wikitext = (page.get("revisions") or [{}])[0].get("slots", {}).get("main", {}).get("content", "")
    template = re.split(r"\{\{\s*Lingua[ _]Libre[ _]record", wikitext[:20_000], maxsplit=1, flags=re.I)[1:]
    record = {key: value.strip() for key, value in re.findall(r"\|\s*(\w+)\s*=([^|{}\n]*)", "".join(template))[::-1]}
    language = re.match(r"File:LL-Q\d+ \((\w{3})\)", page["title"])
    link = info.get("descriptionurl") or info["url"]
    return Item(
        key=link,
        url=info["url"],
        page=link,
        version=info.get("sha1"),
        licence=normalised(*map(about.get, ("License", "LicenseUrl", "LicenseShortName"))),
        credit=", ".join(filter(None, (about.get("Attribution") or about.get("Artist"), link))),
        seconds=amount(info.get("duration")),
        size=amount(info.get("size")),
        checksum=info.get("sha1") and f"sha1:{info['sha1']}",
        language=language[1] if language else None,
        speaker=record.get("speakerId") or record.get("speaker"),
        text=record.get("transcription"),
        metadata={
            "title": page["title"].partition(":")[2].rpartition(".")[0] if not record else None,
            "description": about.get("ImageDescription") if not record else None,  # a word that is read says nothing
            "tags": about.get("Categories", "").split("|") if not record else None,  # of the one who reads it
            "uploader": info.get("user"),
            "gender": record.get("speakerGender"),
            "date": record.get("date"),
        },
    )
