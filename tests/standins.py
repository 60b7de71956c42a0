"""One loopback server that stands in for every service. It pages, throttles, cuts off and errs as they do."""

import collections
import contextlib
import hashlib
import json
import random
import re
import threading
import time
import urllib.parse
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.sax.saxutils import escape

BY = "https://creativecommons.org/licenses/by/4.0/"
NAMESPACES = (
    'xmlns:it="http://www.itunes.com/dtds/podcast-1.0.dtd" xmlns:atom="http://www.w3.org/2005/Atom" '
    'xmlns:pod="https://podcastindex.org/namespace/1.0"'
)


@dataclass
class Track:
    name: str
    data: bytes
    seconds: float = 2.0
    licence: str | None = BY
    speaker: str = "1"
    title: str = "A talk"
    language: str = "en"
    subtitles: str | None = None
    video: dict = field(default_factory=dict)


@dataclass
class Answer:
    """A `body` that is not bytes is sent as JSON, or if it is an iterator without a length."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: int | None = None


@dataclass
class Seen:
    path: str
    headers: dict
    began: float
    ended: float = float("inf")
    whole: bool = False


class StandIn(ThreadingHTTPServer):
    """A share `failing` of all requests fails. `routes` gives answers, or functions of the request, by path."""

    daemon_threads, request_queue_size, page = True, 256, 4

    def __init__(self, tracks=(), *, failing=0.0, latency=0.0, host="127.0.0.1", retry_after="0"):
        super().__init__((host, 0), _Handler)
        self.tracks, self.failing, self.latency, self.retry_after = list(tracks), failing, latency, retry_after
        self.url, self.routes, self.seen = f"http://{host}:{self.server_port}", {}, []
        self.asked = collections.Counter()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on what they refuse."""

    def requests(self, prefix="/"):
        return [seen for seen in self.seen if seen.path.startswith(prefix)]

    def deliveries(self):
        """How often each track was sent to its end."""
        return collections.Counter(seen.path[7:].partition("?")[0] for seen in self.requests("/media/") if seen.whole)

    def most_at_once(self):
        return max(sum(other.began <= seen.began < other.ended for other in self.seen) for seen in self.seen)

    def options(self, service):
        """A location that lists all the tracks, and the options that it needs."""
        paths = {
            "feed": "/feed",
            "archive": "/details/talks",
            "commons": "/wiki/Category:Talks",
            "librivox": "/api/feed/audiobooks/?genre=Poetry",
            "site": "/channel",
        }
        named = {"service": service} if service not in ("feed", "site") else {}  # those two are found by themselves
        return self.url + paths[service], named | ({"contact": "me@example.org"} if service == "commons" else {})

    def track(self, name):
        return next((track for track in self.tracks if track.name == name), None)

    def answer(self, path, query, handler):
        if path in self.routes:
            route = self.routes[path]
            return route(handler) if callable(route) else route
        kind, _, name = path[1:].partition("/")
        found = getattr(self, f"_{kind}", lambda *_: None)(name, query)
        return found if isinstance(found, Answer) else Answer(b"no such page", 404) if found is None else Answer(found)

    def _media(self, name, _):
        track = self.track(name)
        return track and Answer(track.data, headers={"Content-Type": "audio/x-any", "ETag": f'"{len(track.data)}"'})

    def _subtitles(self, name, _):
        return self.track(name).subtitles.encode()

    def _feed(self, _, query):
        page, items = int(query.get("page", 0)), ""
        for track in self.tracks[
            max(page * self.page - 1, 0) : (page + 1) * self.page
        ]:  # pages overlap, as when they shift
            items += f"""<item><title>{escape(track.title)}</title><guid>{track.name}</guid>
                <enclosure url="/media/{track.name}" length="{len(track.data)}" type="audio/mpeg"/>
                <it:duration>0:{track.seconds}</it:duration><it:keywords>talk, {track.speaker}</it:keywords>"""
            items += f"<pod:license>{track.licence}</pod:license>" if track.licence else ""
            items += f'<pod:transcript url="/subtitles/{track.name}" type="text/vtt"/>' if track.subtitles else ""
            items += "</item>"
        more = f'<atom:link rel="next" href="?page={page + 1}"/>' * ((page + 1) * self.page < len(self.tracks))
        return feed(f"<title>Talks</title><it:author>The Lab</it:author><language>en-gb</language>{more}{items}")

    def _services(self, _, query):
        if int(query["count"]) < 100 or "collection:talks" not in query["q"]:
            return {"error": "count is too small, or the query is not understood"}
        first = int(query.get("cursor", 0))
        items = [{"identifier": track.name} for track in self.tracks[first : first + self.page]]
        cursor = {"cursor": str(first + self.page)} if first + self.page < len(self.tracks) else {}
        return {"items": items, "count": len(items), "total": len(self.tracks) - first} | cursor

    def _metadata(self, name, _):
        if not (track := self.track(name)):
            return {"metadata": {"mediatype": "collection"}, "files": []} if name == "talks" else {}
        file = {"size": str(len(track.data)), "md5": hashlib.md5(track.data).hexdigest(), "length": str(track.seconds)}
        about = {"title": track.title, "creator": ["The Lab", "Others"], "subject": "talk; lab", "language": "eng"}
        files = [
            {"name": "d 1/a.wav", "source": "original", "private": "true", "size": "9000000"},
            {"name": "d 1/a.flac", "source": "derivative", "original": "d 1/a.wav"} | file,
            {"name": "d 1/a.mp3", "source": "derivative", "original": "d 1/a.flac", "length": "00:02"},
            {"name": f"{name}_files.xml", "source": "original"},
        ]
        return {"metadata": about | ({"licenseurl": track.licence} if track.licence else {}), "files": files}

    def _download(self, name, _):
        item, _, file = name.partition("/")
        return Answer(status=302, headers={"Location": f"/media/{item}"}) if file == "d 1/a.flac" else None

    def _w(self, _, query):
        """Half the files are in a subcategory, which has the category in turn. A batch comes in two parts."""
        if self.failing and self.asked["lag"] < 1:
            self.asked["lag"] += 1
            return Answer({"error": {"code": "maxlag", "info": "7 seconds lagged"}}, headers={"Retry-After": "0.1"})
        top = query["gcmtitle"] == "Category:Talks"
        if query["gcmtype"] == "subcat":
            return {"batchcomplete": True, "query": {"pages": [{"title": "Category:" + ("More" if top else "Talks")}]}}
        tracks, first = self.tracks[not top :: 2], int(query.get("gcmcontinue", 0))
        second, batch = "iicontinue" in query, tracks[first : first + self.page]
        pages = [self._page(track, described=index % 2 == second) for index, track in enumerate(batch)]
        if not second:
            return {"continue": {"iicontinue": "x", "gcmcontinue": first, "continue": "||"}, "query": {"pages": pages}}
        more = (
            {"continue": {"gcmcontinue": first + self.page, "continue": "||"}}
            if first + self.page < len(tracks)
            else {}
        )
        return {"batchcomplete": True} | ({"query": {"pages": pages}} if pages else {}) | more

    def _page(self, track, described):
        page = {"title": f"File:LL-Q1860 (eng)-A-b-{track.name}"}
        about = {"Artist": '<a href="//x">The Lab</a>'} | ({"LicenseUrl": track.licence} if track.licence else {})
        info = {
            "url": f"{self.url}/media/{track.name}",
            "descriptionurl": f"{self.url}/wiki/File:{track.name}",
            "size": len(track.data),
            "duration": track.seconds,
            "sha1": hashlib.sha1(track.data).hexdigest(),
            "mime": "application/ogg",
            "mediatype": "AUDIO",
            "extmetadata": {name: {"value": value} for name, value in about.items()},
        }
        text = f"{{{{Lingua Libre record\n | speakerId = {track.speaker}\n | transcription = {track.title}\n}}}}"
        return page | (
            {"imageinfo": [info], "revisions": [{"slots": {"main": {"content": text}}}]} if described else {}
        )

    def _api(self, _, query):
        books = [
            {
                "id": str(number),
                "title": "Tales",
                "language": "English",
                "sections": [
                    {"id": f"{number}b", "section_number": "2", "listen_url": None, "readers": []},
                    {"id": number, "section_number": "1", "playtime": str(track.seconds), "language": "English"}
                    | {"listen_url": f"{self.url}/media/{track.name}"}
                    | {"readers": [{"reader_id": track.speaker, "display_name": "The Lab"}]},
                ],
            }
            for number, track in list(enumerate(self.tracks))[int(query["offset"]) :][: self.page]
        ]
        return {"books": books} if books else Answer({"error": "Audiobooks could not be found"}, 404)

    def _playlist(self, _, query):
        return [
            {"id": t.name, "duration": t.seconds} for t in self.tracks[int(query["page"]) * self.page :][: self.page]
        ]

    def _watch(self, name, _):
        if not (track := self.track(name := name.rstrip("/"))):
            return None
        forms = [
            {"format_id": "video", "url": f"{self.url}/never.mp4", "ext": "mp4", "height": 720},
            {"format_id": "audio", "url": f"{self.url}/media/{name}", "ext": "webm", "vcodec": "none"},
        ]
        words = [{"ext": "json3", "url": f"{self.url}/never"}, {"ext": "vtt", "url": f"{self.url}/subtitles/{name}"}]
        return {
            "title": track.title,
            "channel": "The Lab",
            "channel_id": f"UC{track.speaker}",
            "license": track.licence,
            "duration": track.seconds,
            "language": track.language,
            "tags": ["talk", "lab"],
            "chapters": [{"start_time": 0, "end_time": 1, "title": "Opening"}],
            "automatic_captions": {"de": [{"ext": "vtt", "url": f"{self.url}/never"}], "en-orig": words}
            if track.subtitles
            else {},
            "formats": forms,
        } | track.video

    def _comments(self, name, _):
        return [{"id": "1", "parent": "root", "text": "so\ncalm", "author": "Commenter"}]


def feed(channel):
    return f'<?xml version="1.0"?><rss version="2.0" {NAMESPACES}><channel>{channel}</channel></rss>'.encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server, parts = self.server, urllib.parse.urlsplit(self.path)
        server.seen.append(seen := Seen(self.path, {k.lower(): v for k, v in self.headers.items()}, time.monotonic()))
        server.asked[self.path] += 1
        luck = random.Random(f"{self.path} {server.asked[self.path]}")  # the same, whatever the order of requests
        fault = luck.choice(["500", "503", "429", "cut", "hang up"]) if luck.random() < server.failing else None
        time.sleep(server.latency)
        answer = server.answer(urllib.parse.unquote(parts.path), dict(urllib.parse.parse_qsl(parts.query)), self)
        if fault and fault.isdigit():
            answer = Answer(b"busy", int(fault), {} if fault == "500" else {"Retry-After": server.retry_after})
        seen.ended = time.monotonic()  # before the client can know it
        self.close_connection = fault == "hang up"
        with contextlib.suppress(ConnectionError):
            seen.whole = fault != "hang up" and self._send(answer, fault == "cut")

    def _send(self, answer, cut):
        body, status, headers = answer.body, answer.status, dict(answer.headers)
        if isinstance(body, dict | list):
            body, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if wanted and "ETag" in headers and self.headers.get("If-Range", headers["ETag"]) == headers["ETag"]:
            first, last = int(wanted[1]), min(int(wanted[2] or len(body)), len(body) - 1)
            status, body, headers["Content-Range"] = 206, body[first : last + 1], f"bytes {first}-{last}/{len(body)}"
        self.send_response(status)
        for name, value in (({"Content-Length": len(body)} if isinstance(body, bytes) else {}) | headers).items():
            self.send_header(name, value)
        self.end_headers()
        end = len(body) // 2 if cut and isinstance(body, bytes) else answer.cut
        self.close_connection = end is not None or not isinstance(body, bytes)
        for part in [body[:end]] if isinstance(body, bytes) else body:
            self.wfile.write(part)
        return end is None and status in (200, 206)
