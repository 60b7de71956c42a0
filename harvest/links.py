"""What the user names outright: a URL that no service knows by sight, and an object store."""

import contextlib
import io
import re
from collections.abc import Iterator

from ..corpus.errors import VoxmineError, is_full_disk
from ..corpus.store import filesystem
from ..corpus.tables import is_table
from .addresses import host_of, suffix_of
from .failures import UNAVAILABLE, Failure
from .feeds import Feed
from .items import Item, Lead, amount
from .web import Body, Web, is_media, media_type, request_for, successful


class Link:
    """Audio is taken as it is. Anything else is told by its first bytes to be a feed or a page."""

    def claims(self, location: str) -> bool:
        return bool(host_of(location))

    def items(self, location: str, web: Web) -> Iterator[Item | Lead]:
        if suffix_of(location):
            return iter([Item(location, location, named=True)])
        response = web.send(request_for(location), body := Body(io.BytesIO(), peek=lambda _: True), accept=successful)
        head = body.read()[:4096].replace(b"\0", b"")
        if re.search(rb"<(rss|feed)[\s>]", head, re.I) or re.search(r"(rss|atom)\+xml", media_type(response)):
            return Feed().items(location, web)
        if is_media(response) or (b"\0" in body.read() and not head.lstrip(b"\xff\xfe \t\r\n").startswith(b"<")):
            return iter([Item(location, location, size=amount(response.headers.get("content-length")), named=True)])
        from .sites import Site

        return Site().items(location, web)


class Bucket:
    """A file, a prefix or a glob under any fsspec protocol. Objects count as audio by their endings."""

    def claims(self, location: str) -> bool:
        return "://" in location and not re.match("(?i)https?:|file:", location)

    def items(self, location: str, web: Web) -> Iterator[Item]:
        if is_table(location):
            raise VoxmineError(f"{location} is a table in a store. Copy it here, with whole URLs in its column file.")
        with store_errors():
            fs, root = filesystem(location)
            found = fs.glob(root, detail=True) if re.search(r"[*?[]", root) else fs.find(root, detail=True)
        if not found:
            raise Failure("not found", "the store has nothing there")
        for path, info in sorted(found.items()):
            hidden = any(part.startswith(".") for part in path.removeprefix(root).split("/"))
            if (
                info["type"] == "file"
                and not hidden
                and (path == root or suffix_of("/" * 3 + re.sub("[?#]", "", path)))
            ):
                url = fs.unstrip_protocol(path)
                stamp = next(filter(None, map(info.get, ("ETag", "etag", "md5Hash", "mtime", "modify"))), "")
                yield Item(url, url, version=f"{info['size']}:{stamp}", size=info["size"], named=True)


@contextlib.contextmanager
def store_errors() -> Iterator[None]:
    """Each store's library has exceptions of its own, and has retried already."""
    try:
        yield
    except VoxmineError:
        raise
    except Exception as error:
        if is_full_disk(error):
            raise
        reason = "not found" if isinstance(error, FileNotFoundError) else UNAVAILABLE
        raise Failure(reason, f"{type(error).__name__}: {error!s:.200}") from None
