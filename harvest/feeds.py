"""Podcast feeds, RSS or Atom, with their pages."""

import collections
import io
import re
import urllib.parse
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from .addresses import host_of, without_secrets
from .failures import Failure
from .items import Item, amount, without_markup
from .licences import normalised
from .web import AGENT, Web, opt_out

MOST_PAGES = 1000
_MOST_ELEMENTS, _DEEPEST = 2_000_000, 200
_SPACES = {
    r"podcastindex\.org/namespace|podcast-namespace": "podcast:",
    r"itunes\.com/dtds": "itunes:",
    r"w3\.org/2005/atom": "atom:",
    r"creativecommons|web\.resource\.org/cc": "cc:",
    r"yahoo\.com/mrss": "media:",
    r"purl\.org/dc": "dc:",
    r"google\.com/schemas/play-podcasts": "play:",
}
_ENTRIES = ("item", "atom:entry")
_TRANSCRIPTS = ("json", "vtt", "subrip", "srt")  # best first


class Feed:
    def claims(self, location: str) -> bool:
        return bool(host_of(location) and re.search(r"\.(rss|atom)$", location.partition("?")[0], re.I))

    def items(self, location: str, web: Web) -> Iterator[Item]:
        url, first, seen, posts = location, None, set[str](), set[int]()
        for _ in range(MOST_PAGES):
            data, response = web.read(url)
            channel, base = _channel(data), str(response.url)
            first = channel if first is None else first
            refusal = _blocked(first) or _blocked(channel) or opt_out(response)
            entries, before = _all(channel, *_ENTRIES), len(seen) + len(posts)
            channel[:] = [child for child in channel if child.tag not in _ENTRIES]  # each entry searches what is left
            found = [_item(entry, first, location, base, refusal) for entry in entries]
            posts.update(
                hash("".join(entry.itertext())) for entry, item in zip(entries, found, strict=True) if not item
            )
            for item in _told_apart([item for item in found if item], location):
                if item.key not in seen:
                    seen.add(item.key)
                    yield item
            following = _link(channel, "next") or _link(channel, "prev-archive")
            if not following or len(seen) + len(posts) == before:  # pages that go round bring nothing new
                break
            url = _resolved(base, following)
        else:
            raise Failure("too large", f"the feed has over {MOST_PAGES:,} pages")
        if not seen:
            raise Failure("empty", "no item of the feed has audio enclosed; give the podcast's own feed")


def _told_apart(items: list[Item], feed: str) -> list[Item]:
    """A guid that several enclosures of one page share names none of them."""
    uses = collections.Counter(key for key, _ in {(item.key, item.url) for item in items})
    return [replace(item, key=f"{feed}#{item.url}") if uses[item.key] > 1 else item for item in items]


def _resolved(base: str, link: str) -> str:
    """A link that is no URL stays as it is, to fail alone when it is followed."""
    try:
        return urllib.parse.urljoin(base, link)
    except ValueError:
        return link


def _channel(data: bytes) -> Element:
    """With each tag in lower case, under our own prefix for its namespace."""
    names, depth = dict[str, str](), 0
    try:
        events = ElementTree.iterparse(io.BytesIO(data.lstrip(b" \t\r\n")), ("start", "end"))
        for count, (event, element) in enumerate(events):
            depth += 1 if event == "start" else -1
            if depth > _DEEPEST or count > 2 * _MOST_ELEMENTS:
                raise Failure("too large", f"the feed has over {_MOST_ELEMENTS:,} elements, or nests them too deeply")
            if event == "end":
                element.tag = names.get(element.tag) or names.setdefault(element.tag, _name(element.tag))
    except Failure:
        raise
    except DefusedXmlException:
        raise Failure("malformed", "the feed declares XML entities") from None
    except (ParseError, LookupError, ValueError) as error:
        raise Failure("malformed", f"the feed is not valid XML: {error}") from None
    channels = [events.root] if events.root.tag == "atom:feed" else _all(events.root, "channel")
    if not channels:
        raise Failure("malformed", f"it holds <{events.root.tag[:50]}>, and no RSS or Atom feed")
    return channels[0]


def _name(tag: str) -> str:
    space, _, name = tag.lower().rpartition("}")
    return next((prefix for pattern, prefix in _SPACES.items() if re.search(pattern, space)), space) + name


def _all(parent: Element, *tags: str) -> list[Element]:
    return [child for tag in tags for child in parent if child.tag == tag]


def _texts(parent: Element, *tags: str) -> list[str]:
    return [text for child in _all(parent, *tags) if (text := " ".join(" ".join(child.itertext()).split()))]


def _text(parent: Element, *tags: str) -> str | None:
    return next(iter(_texts(parent, *tags)), None)


def _link(parent: Element, relation: str) -> str | None:
    links = (link for link in _all(parent, "atom:link") if link.get("rel", "").lower() == relation)
    return next((link.get("href") for link in links), None)


def _blocked(parent: Element) -> str | None:
    """A block for us by name outranks one for everyone."""
    said = {
        block.get("id", "").lower(): (block.text or "").strip().lower() in ("yes", "true")
        for block in sorted(_all(parent, "podcast:block", "itunes:block"), key=lambda b: (b.text or "").strip().lower())
    }
    return "its publisher blocks it from being taken in" if said.get(AGENT, said.get("")) else None


def _licence(parent: Element) -> str | None:
    tags = _all(parent, "podcast:license", "cc:license", "media:license")
    stated = [text.strip() for tag in tags for text in (tag.text, *tag.attrib.values()) if text]
    return normalised(*stated, _link(parent, "license"))


def _item(entry: Element, channel: Element, feed: str, base: str, refusal: str | None) -> Item | None:
    links = [link for link in _all(entry, "atom:link") if link.get("rel") == "enclosure"]
    media = (e for e in _all(entry, "enclosure", "media:content") + links if e.get("url", e.get("href", "")).strip())
    enclosure = next((e for e in media if not e.get("type", "").lower().startswith(("image/", "text/"))), None)
    if enclosure is None:
        return None
    url = _resolved(base, enclosure.get("url", enclosure.get("href", "")).strip())
    people = _texts(entry, "podcast:person") or _texts(channel, "podcast:person")
    authors = ("itunes:author", "dc:creator", "atom:author")
    title, show = _text(entry, "title", "atom:title"), _text(channel, "title", "atom:title")
    language = _text(entry, "dc:language") or _text(channel, "language", "dc:language")
    # A notice of the item's own keeps the channel's licence from applying, unless the channel has the same notice.
    rights = [_text(parent, "copyright", "dc:rights", "atom:rights", "media:copyright") for parent in (entry, channel)]
    transcripts = (
        tag.get("url")
        for kind in _TRANSCRIPTS
        for tag in _all(entry, "podcast:transcript")
        if kind in tag.get("type", "").lower()
        and tag.get("language", language or "")[:2].lower() == (language or tag.get("language", ""))[:2].lower()
    )
    transcript = next(filter(None, transcripts), None)
    keywords = ",".join(_texts(entry, "itunes:keywords", "media:keywords")).split(",")
    refusal = refusal or _blocked(entry)
    return Item(
        key=f"{feed}#{_text(entry, 'guid', 'atom:id') or url}",
        url=url,
        licence=_licence(entry) or (rights[0] != rights[1] and rights[0]) or _licence(channel) or rights[1],
        credit=", ".join(filter(None, (_text(entry, *authors) or _text(channel, *authors), show, title))),
        seconds=amount(_text(entry, "itunes:duration")),
        size=amount(enclosure.get("length")),
        language=language,
        subtitles=transcript and _resolved(base, transcript),
        refusal=("opted out", refusal) if refusal else None,
        metadata={
            "title": title,
            "description": without_markup(_text(entry, "description", "itunes:summary", "atom:summary")),
            "tags": [*filter(None, map(str.strip, keywords)), *_texts(entry, "category")],
            "feed": without_secrets(feed),
            "show": show,
            "people": people,
            "date": _text(entry, "pubdate", "atom:published"),
        },
    )
