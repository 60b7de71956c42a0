"""Which service a location belongs to."""

import functools
import importlib
import importlib.metadata

from ..corpus.errors import VoxmineError, unknown
from .addresses import without_secrets
from .items import Service

GROUP = "voxmine.services"
# In the order in which they are asked. Those of other packages are asked before them.
BUILT_IN = {
    "common-voice": "common_voice:CommonVoice",
    "archive": "archive:Archive",
    "commons": "commons:Commons",
    "librivox": "librivox:LibriVox",
    "feed": "feeds:Feed",
    "bucket": "links:Bucket",
    "site": "sites:Site",
    "link": "links:Link",
}


@functools.cache
def _registered() -> dict[str, importlib.metadata.EntryPoint]:
    own = (importlib.metadata.EntryPoint(name, f"{__package__}.{place}", GROUP) for name, place in BUILT_IN.items())
    others = {point.name: point for point in importlib.metadata.entry_points(group=GROUP)}
    return others | {point.name: others.get(point.name, point) for point in own}


def service_named(name: str) -> Service:
    if name not in _registered():
        raise unknown("service", name, _registered())
    service: Service = _registered()[name].load()()
    return service


def name_for(location: str, *, local: bool = False) -> str | None:
    """The service that claims it. Only for a `local` path may there be none, and the web's are not even loaded."""
    for name in _registered():
        if not (local and name in BUILT_IN and name != "common-voice") and service_named(name).claims(location):
            return name
    if local:
        return None
    raise VoxmineError(
        f"There is no file or folder {without_secrets(location)}, and no service knows it. Name a file, a folder, a "
        "glob in quotes, a table or a URL; docs/harvesting.md lists the searches."
    )
