"""yt-dlp extractors for the video site of `standins.py`. yt-dlp finds them here, as plug-ins on the path."""

import itertools
import urllib.parse

from yt_dlp.extractor.common import InfoExtractor
from yt_dlp.utils import ExtractorError

HOME = r"(?P<home>http://127\.0\.0\.\d+:\d+)"


class StandInVideoIE(InfoExtractor):
    _VALID_URL = HOME + r"/watch/(?P<id>[\w.-]+)"

    def _real_extract(self, url):
        home, video = self._match_valid_url(url).groups()
        info = self._download_json(url, video)
        if "error" in info:
            raise ExtractorError(info["error"], expected=True)
        if "manifest" in info:
            info["formats"] = self._extract_m3u8_formats(info.pop("manifest"), video, "m4a")
        return info | {"id": video, "__post_extractor": self.extract_comments(home, video)}

    def _get_comments(self, home, video):
        yield from self._download_json(f"{home}/comments/{video}", video)


class StandInListIE(InfoExtractor):
    _VALID_URL = HOME + r"/(?P<id>playlist|channel)"

    def _real_extract(self, url):
        home, kind = self._match_valid_url(url).groups()
        if kind == "channel":
            return self.playlist_result([self.url_result(f"{home}/playlist", StandInListIE)], kind)
        return self.playlist_result(self._entries(home, urllib.parse.urlsplit(url).query), kind)

    def _entries(self, home, query):
        for page in itertools.count():
            videos = self._download_json(f"{home}/playlist?{query}", "list", query={"page": page})
            if not videos:
                return
            for video in videos:
                yield self.url_result(f"{home}/watch/{video['id']}", StandInVideoIE, duration=video["duration"])
