"""Which addresses are private, and URLs without the secrets that they may hold."""

import functools
import ipaddress
import re
import socket
import urllib.parse

from ..corpus.recordings import AUDIO_SUFFIXES

_SECRET = re.compile(r"x-(amz|goog)-.*|.*(signature|token|secret|passw|credential|auth$|key$|keyid).*|sig|policy", re.I)
_TRANSLATED = ipaddress.ip_network("64:ff9b::/96")  # IPv4 through a NAT64 gateway


def is_public(address: str) -> bool:
    number = ipaddress.ip_address(address.partition("%")[0])
    if number.version == 6 and (number.ipv4_mapped or number in _TRANSLATED):
        number = ipaddress.IPv4Address(int(number) & 0xFFFFFFFF)
    return number.is_global and not number.is_multicast


@functools.lru_cache(maxsize=4096)
def is_private(host: str) -> bool:
    """A name that does not resolve is not: connecting to it fails, or a proxy resolves it."""
    try:
        return not all(is_public(str(found[4][0])) for found in socket.getaddrinfo(host, None))
    except (OSError, UnicodeError):
        return False


def host_of(url: str) -> str:
    """Of a web address; otherwise empty."""
    try:
        parts = urllib.parse.urlsplit(url)
        return (parts.hostname or "").rstrip(".") if parts.scheme in ("http", "https") else ""
    except ValueError:
        return ""


def within(url: str, *domains: str) -> bool:
    return f".{host_of(url)}".endswith(tuple(f".{domain}" for domain in domains))


def origin_of(url: str, otherwise: str) -> str:
    return urllib.parse.urljoin(url, "/").rstrip("/") if host_of(url) else otherwise


def suffix_of(url: str) -> str | None:
    """The ending of its path, if that promises audio."""
    suffix = "." + re.split("[?#]", url)[0].rpartition(".")[2].lower()
    return suffix if suffix in AUDIO_SUFFIXES and url.count("/") != 2 else None


def without_secrets(url: str) -> str:
    """For messages and exports: no password, and no parameter that signs the request."""
    address, mark, query = re.sub(r"(?<=://)[^/?#]*@", "", url, count=1).partition("?")
    kept = [pair for pair in query.split("&") if not _SECRET.fullmatch(pair.partition("=")[0][:100])]
    return address + mark + "&".join(kept) if kept else address
