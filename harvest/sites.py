"""Anything that yt-dlp reads: videos, playlists, channels, searches, and pages with a player."""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .addresses import host_of, suffix_of, without_secrets
from .failures import UNAVAILABLE, Failure
from .items import Item, Lead, amount, several
from .web import Web

_DEEPEST, _MOST_COMMENTS = 4, 100
_LIVE = ("is_live", "is_upcoming", "post_live")
_BULKY = {"thumbnails", "subtitles", "automatic_captions", "heatmap", "description", "comments", "requested_formats"}


class Site:
    def claims(self, location: str) -> bool:
        if not re.match(r"https?://|\w+search\w*:|prx\w+:", location) or suffix_of(location):
            return False
        from .ytdlp import has_extractor

        return has_extractor(location)

    def items(self, location: str, web: Web) -> Iterator[Item | Lead]:
        from .ytdlp import Client, has_extractor

        with Client(web) as client, client.explained(location):
            client.on_a_page = not has_extractor(location)
            if client.on_a_page and location != web.source.location:
                web.obey_robots(location)
            web.pacer.item(web.pace(location))
            yield from _walk(client, client.extract_info(location, download=False, process=False), location, 0)


def _walk(client: Any, info: dict[str, Any] | None, page: str, depth: int) -> Iterator[Item | Lead]:
    """Playlists are read a page at a time, as their entries are wanted."""
    kind = (info or {}).get("_type", "video")
    if not info or depth > _DEEPEST:
        return
    if kind == "video":
        yield _item(client, info, page)
    elif kind in ("playlist", "multi_video"):
        shared = {key: info.get(key) for key in ("extractor", "extractor_key", "webpage_url")}
        entries = info["entries"]
        for entry in filter(None, entries._getslice(0, None) if hasattr(entries, "_getslice") else entries):
            if entry.get("_type", "").startswith("url"):
                yield Lead(entry["url"], amount(entry.get("duration")))
            else:
                yield from _walk(client, shared | entry, page, depth + 1)
    else:  # the page embeds another site's player, or has moved
        inner = client.extract_info(info["url"], download=False, ie_key=info.get("ie_key"), process=False) or {}
        own = ("_type", "url", "ie_key", "id", "extractor", "extractor_key", "webpage_url")
        outer = {key: value for key, value in info.items() if value is not None and key not in own}
        yield from _walk(client, inner | outer if kind == "url_transparent" else inner, page, depth + 1)


def _item(client: Any, info: dict[str, Any], page: str) -> Item:
    live = info.get("live_status") in _LIVE or info.get("is_live")
    comments = info.pop("__post_extractor", None)
    info = info if live else client.process_ie_result(info, download=False)
    url, page = info.get("url") or page, info.get("webpage_url") or page
    generic = info.get("extractor_key") in (None, "Generic", "HTML5MediaEmbed")  # whose ids are only files' names
    author = info.get("channel") or info.get("uploader")
    chosen = [form for form in info.get("formats") or [] if form.get("format_id") == info.get("format_id")]
    recipe = {key: value for key, value in info.items() if key not in _BULKY} | {"formats": chosen or None}
    return Item(
        key=url.partition("?")[0]
        if generic and suffix_of(url)
        else url
        if generic
        else f"{info['extractor_key']}:{info['id']}",
        url=page,
        page=url if generic else page,
        licence=info.get("license"),
        credit=", ".join(filter(None, (author, info.get("title"), without_secrets(page)))),
        seconds=amount(info.get("duration")),
        size=amount(info.get("filesize") or info.get("filesize_approx")),
        language=info.get("language") or _spoken(info),
        subtitles=_subtitles(info),
        refusal=(UNAVAILABLE, "it is live, or has yet to begin") if live else None,
        more=functools.partial(_comments, client, info, page, comments),
        recipe=None if live else client.sanitize_info(recipe, remove_private_keys=True),
        metadata={
            "title": info.get("title"),
            "description": info.get("description"),
            "tags": info.get("tags"),
            "categories": info.get("categories"),
            "chapters": [
                f"{c.get('start_time') or 0:.0f} s: {c.get('title') or ''}" for c in several(info.get("chapters"))
            ],
            "channel": info.get("channel_id") or info.get("channel"),
            "uploader": info.get("uploader_id") or info.get("uploader") or (host_of(page) if generic else None),
            "date": info.get("upload_date"),
        },
    )


def _comments(client: Any, info: dict[str, Any], page: str, later: Any) -> dict[str, object]:
    """Their words, and not who wrote them."""
    with client.explained(page):
        comments = (later() if later else info).get("comments") or []
    return {"comments": [str(c.get("text") or "")[:500] for c in itertools.islice(comments, _MOST_COMMENTS)]}


def _spoken(info: Mapping[str, Any]) -> str | None:
    return next((name[:-5] for name in info.get("automatic_captions") or {} if name.endswith("-orig")), None)


def _subtitles(info: Mapping[str, Any]) -> str | None:
    """In the spoken language, and people's before a machine's. Any other track is a translation."""
    own = {name: forms for name, forms in (info.get("subtitles") or {}).items() if name != "live_chat"}
    automatic = info.get("automatic_captions") or {}
    spoken = (info.get("language") or _spoken(info) or "").partition("-")[0]
    tracks = [
        forms for name, forms in own.items() if name.partition("-")[0] == spoken or (not spoken and len(own) == 1)
    ]
    tracks += [automatic.get(f"{_spoken(info)}-orig", []), automatic.get(spoken, [])]
    for form in (form for forms in tracks for form in forms[::-1] if form.get("ext", "vtt") in ("vtt", "srt")):
        if form.get("data") or (form.get("url") and "m3u8" not in form.get("protocol", "")):
            return f"data:,{form['data']}" if form.get("data") else str(form["url"])
    return None


def download(item: Item, web: Web, folder: Path, limit: float) -> Path:
    """A recipe's addresses can expire, or be bound to another machine. The page is then read again."""
    try:
        return _download(item, web.branch(), folder, limit)
    except Failure as failure:
        if failure.reason not in ("forbidden", "not found"):
            raise
        fresh = (found for found in Site().items(item.url, web) if isinstance(found, Item) and found.key == item.key)
        if not (again := next(fresh, None)) or not again.recipe:
            raise
    return _download(again, web, folder, limit)


def _download(item: Item, web: Web, folder: Path, limit: float) -> Path:
    from .ytdlp import Client

    with Client(web, folder=str(folder), limit=limit) as client, client.explained(item.url):
        done = client.process_ie_result(dict(item.recipe or {}), download=True)
    path = (done.get("requested_downloads") or [{}])[0].get("filepath")
    if not path or not Path(path).is_file():
        raise Failure(UNAVAILABLE, "yt-dlp wrote no file")
    return Path(path)
