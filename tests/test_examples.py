import re
import shutil

import fsspec
import pytest
from standins import StandIn
from support import ROOT

from voxmine import stages
from voxmine.corpus.corpus import Corpus
from voxmine.harvest.services import BUILT_IN, name_for

EXAMPLES = {
    "videos": "site",
    "podcast": "feed",
    "archive": "archive",
    "commons": "commons",
    "lingua-libre": "commons",
    "librivox": "librivox",
    "common-voice": "common-voice",
    "urls": "link",
    "bucket": "bucket",
}


def test_each_service_has_an_example():
    assert {path.name for path in (ROOT / "examples").iterdir() if path.is_dir()} == EXAMPLES.keys()
    assert set(EXAMPLES.values()) == BUILT_IN.keys()


@pytest.mark.parametrize(("name", "service"), EXAMPLES.items())
def test_an_example_runs_once_it_is_pointed_at_a_stand_in(name, service, tracks, tmp_path):
    corpus = shutil.copytree(ROOT / "examples" / name, tmp_path / name)
    (source,), settings = Corpus(corpus).settings.sources, corpus / "voxmine.toml"
    assert not source.remote or name_for(source.location) == service
    with StandIn(tracks[:2]) as server:
        location, options = source.location, {}
        if name == "urls":
            urls = iter(f"{server.url}/media/{track.name}" for track in tracks)
            text = (corpus / "files.csv").read_text().replace("1:05,1:12", "0:00.5,0:02")
            (corpus / "files.csv").write_text(re.sub(r"https:\S+?mp3", lambda _: next(urls), text))
        elif name in ("common-voice", "bucket"):
            location = f"memory://{tmp_path.name}" if name == "bucket" else str(tmp_path / "cy")
            rows = "".join(f"{track.speaker}\t{track.name}\n" for track in tracks[:2])
            files = {f"clips/{track.name}": track.data for track in tracks[:2]}
            fsspec.get_mapper(location, auto_mkdir=True).update(
                files | {"validated.tsv": f"client_id\tpath\n{rows}".encode()}
            )
        else:
            location, options = server.options(service)
        settings.write_text(settings.read_text().replace(source.location, location).replace('["de"]', '["en"]'))
        result = stages.run(corpus, size=4, **options)
    assert (sum(result.exported.splits.values()), result.harvested.problems) == (2, [])
