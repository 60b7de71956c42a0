"""The contract that every service keeps, and what each does of its own."""

import importlib.metadata
import shutil

import pytest
from standins import Answer, StandIn, Track, feed
from support import ROOT, rows_of, write_table

from voxmine import stages
from voxmine.corpus.catalogue import Catalogue
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.errors import VoxmineError
from voxmine.harvest import services
from voxmine.harvest.items import Item
from voxmine.stages.ledger import Ledger

pytestmark = pytest.mark.usefixtures("quick_retries")
WEB = ["feed", "archive", "commons", "librivox", "site"]


def entries(corpus):
    with Catalogue(Corpus(corpus)) as catalogue:
        return catalogue.query("FROM entries ORDER BY rank, row").to_pylist(maps_as_pydicts="strict")


def downloads(corpus):
    return sorted(path.read_bytes() for path in (corpus / "audio").rglob("*") if path.is_file())


def reasons(result):
    return sorted(problem.reason for problem in result.problems)


@pytest.mark.parametrize("service", WEB)
def test_every_item_arrives_once_though_a_fifth_of_requests_fail(service, tracks, tmp_path):
    with StandIn(tracks[:-1], failing=0.2) as server:
        location, options = server.options(service)
        first = stages.harvest(tmp_path / "c", location, **options)
        assert (first.recordings, first.fetched.items, first.problems) == (9, 9, [])
        server.tracks.append(tracks[-1])
        server.seen.clear()
        assert stages.harvest(tmp_path / "c").fetched.items == 1
    assert server.deliveries() == {tracks[-1].name: 1}
    assert all(tracks[-1].name in seen.path for prefix in ("/watch", "/metadata/0") for seen in server.requests(prefix))
    assert downloads(tmp_path / "c") == sorted(track.data for track in tracks)
    for row in entries(tmp_path / "c"):
        assert row["licence"] == ("LicenseRef-public-domain" if service == "librivox" else "CC-BY-4.0")
        assert (row["name"].startswith(server.url), "The Lab" in row["credit"], row["untrusted"]) == (
            True,
            True,
            list(dict(row["metadata"])),
        )
        assert row["metadata"]["language"] == "en"
        assert (row["speaker"] in {track.speaker for track in tracks}) == (service in ("commons", "librivox"))


@pytest.mark.parametrize("service", sorted(set(WEB) - {"librivox"}))
def test_only_open_items_are_fetched_until_the_user_says_otherwise(service, tracks, tmp_path):
    tracks[0].licence, tracks[1].licence = None, "https://creativecommons.org/licenses/by-nc/4.0/"
    with StandIn(tracks[:3]) as server:
        location, options = server.options(service)
        result = stages.harvest(tmp_path / "c", location, **options)
        assert (list(server.deliveries()), reasons(result)) == ([tracks[2].name], ["licence"] * 2)
        assert result.fetched.refused["licence"] == [2, pytest.approx(tracks[0].seconds + tracks[1].seconds)]
        assert stages.harvest(tmp_path / "c").fetched.refused == result.fetched.refused
        assert stages.harvest(tmp_path / "c", licence="noncommercial").recordings == 2
        assert stages.harvest(tmp_path / "c", licence="any").problems == []
    assert sorted(map(str, (row["licence"] for row in entries(tmp_path / "c")))) == [
        "CC-BY-4.0",
        "CC-BY-NC-4.0",
        "None",
    ]
    assert set(server.deliveries().values()) == {1}


@pytest.mark.parametrize("service", WEB)
def test_a_dry_run_lists_and_changes_nothing(service, tracks, tmp_path):
    with StandIn(tracks) as server:
        location, options = server.options(service)
        plan = stages.harvest(tmp_path / "c", location, dry_run=True, max_items=7, **options)
    assert (plan.fetched.items, len(plan.fetched.lines), plan.fetched.size > 0) == (7, 7, True)
    assert "Would fetch 7 items" in str(plan)
    assert not [*server.requests("/media"), *server.requests("/comments"), *tmp_path.iterdir()]


@pytest.mark.parametrize("service", WEB)
def test_a_limit_is_a_total_that_failures_do_not_use_up(service, tracks, tmp_path):
    with StandIn(tracks) as server:
        server.routes[f"/media/{tracks[0].name}"] = Answer(status=404)
        location, options = server.options(service)
        assert stages.harvest(tmp_path / "c", location, max_items=3, **options).recordings == 3
        assert stages.harvest(tmp_path / "c").fetched.items == 0
        assert stages.harvest(tmp_path / "c", max_items=5).fetched.items == 2
    assert sum(server.deliveries().values()) == 5


@pytest.mark.parametrize("answer", [b"<html>", b'{"items": 3, "query": [], "books": [7], "metadata": 1}', b"[[]]"])
@pytest.mark.parametrize("service", WEB)
def test_nonsense_stops_its_own_source_only(service, answer, voices, tmp_path):
    with StandIn() as server:
        server.answer = lambda *_: Answer(answer)
        location, options = server.options(service)
        stages.harvest(tmp_path / "c", voices / "00-00.flac")
        result = stages.harvest(tmp_path / "c", location, **options | {"service": service})
    assert (result.recordings, len(result.problems)) == (1, 1)


@pytest.mark.parametrize(
    ("location", "service"),
    [
        ("https://www.youtube.com/watch?v=aaaaaaaaaaa", "site"),
        ("https://www.youtube.com/@someone/videos", "site"),
        ("ytsearch20:angry speech", "site"),
        ("https://archive.org/details/talk-01", "archive"),
        ("https://archive.org/search?query=talk", "archive"),
        ("archive:collection:x", "archive"),
        ("https://archive.org/download/talk-01/a.mp3", "link"),
        ("https://commons.wikimedia.org/wiki/File:A.wav", "commons"),
        ("lingualibre:fra", "commons"),
        ("https://librivox.org/tales/", "librivox"),
        ("https://pod.example/show.rss?x=1", "feed"),
        ("https://pod.example/1.mp3?x=1", "link"),
        ("s3://bucket/speech", "bucket"),
    ],
)
def test_a_pasted_location_finds_its_service(location, service):
    assert services.name_for(location) == service


def test_a_location_that_nothing_knows_is_refused(tmp_path):
    with pytest.raises(VoxmineError, match="no service knows it"):
        stages.harvest(tmp_path / "c", "nothing:here")


class Shelf:
    def claims(self, location):
        return location.startswith("shelf:")

    def items(self, location, web):
        yield Item("only", location.removeprefix("shelf:"), licence="CC0")


def test_a_service_can_be_registered_by_entry_point(tracks, tmp_path, monkeypatch):
    point = importlib.metadata.EntryPoint("shelf", f"{__name__}:Shelf", services.GROUP)
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: [point] * (group == point.group))
    monkeypatch.setattr(services, "_registered", services._registered.__wrapped__)
    with StandIn(tracks) as server:
        stages.harvest(tmp_path / "c", f"shelf:{server.url}/media/{tracks[0].name}")
    assert [row["licence"] for row in entries(tmp_path / "c")] == ["CC0-1.0"]


def test_a_video_brings_its_tags_comments_chapters_and_spoken_subtitles(tracks, tmp_path):
    tracks[0].subtitles = "WEBVTT\n\n00:00.100 --> 00:01.200\nGood <i>morning</i>"
    tracks[0].licence = "Creative Commons Attribution license (reuse allowed)"
    with StandIn(tracks) as server:
        stages.harvest(tmp_path / "c", f"{server.url}/watch/{tracks[0].name}/")
    metadata = entries(tmp_path / "c")[0]["metadata"]
    assert [metadata[name] for name in ("tags", "comments", "chapters")] == ["talk\nlab", "so calm", "0 s: Opening"]
    assert not server.requests("/never")
    stages.extract(tmp_path / "c")
    row = rows_of(tmp_path / "c").iloc[0]
    assert (row.text, row.licence, row.credit) == ("Good morning", "LicenseRef-CC-BY", f"The Lab, A talk, {row.source}")


def test_a_site_s_rate_limit_pauses_it_and_leaves_its_items_to_be_tried_again(tracks, tmp_path):
    tracks[1].video = {"error": "Private video. Sign in if you have been granted access"}
    tracks[2].video = {"live_status": "is_live"}
    for track in tracks[4:]:
        track.video = {"error": "Video unavailable. This content isn't available, try again later. rate-limited"}
    with StandIn(tracks) as server:
        stages.harvest(tmp_path / "c", f"{server.url}/media/{tracks[0].name}")
        result = stages.harvest(tmp_path / "c", f"{server.url}/playlist", connections=1)
        assert len(server.requests("/watch")) == 5
        assert set(reasons(result)) == {"forbidden", "unavailable", "paused"}
        for track in tracks:
            track.video = {}
        assert reasons(stages.harvest(tmp_path / "c")) == ["forbidden"]
        assert stages.harvest(tmp_path / "c", retry=True).recordings == 10


def test_a_page_that_was_read_just_before_a_harvest_stopped_is_read_again(tracks, tmp_path, monkeypatch):
    def without_downloads(self, source, item, lead, number, arrival, record=Ledger.record):
        if not arrival.kept or tracks[0].name in item.key:
            record(self, source, item, lead, number, arrival)

    with StandIn(tracks) as server:
        with monkeypatch.context() as stopped:
            stopped.setattr(Ledger, "record", without_downloads)
            assert stages.harvest(tmp_path / "c", f"{server.url}/playlist").recordings == 1
        assert stages.harvest(tmp_path / "c").recordings == 10
        read = len(server.requests("/watch"))
        assert (stages.harvest(tmp_path / "c").recordings, len(server.requests("/watch"))) == (10, read)


def test_a_stream_address_that_has_expired_is_asked_for_again(tracks, tmp_path):
    with StandIn(tracks[:1]) as server:

        def expired(_):
            tracks[0].video = {}
            return Answer(status=403)

        tracks[0].video, server.routes["/old"] = {"formats": [{"url": f"{server.url}/old", "ext": "m4a"}]}, expired
        assert stages.harvest(tmp_path / "c", f"{server.url}/playlist").recordings == 1


@pytest.mark.parametrize("extension", ["mp4", "mkv", "m4a", None])
def test_a_download_is_found_whichever_container_the_site_names(extension, tracks, tmp_path):
    with StandIn(tracks[:1]) as server:
        server.routes["/stream"] = Answer(tracks[0].data)
        tracks[0].video = {"formats": [{"url": f"{server.url}/stream", "ext": extension}]}
        assert stages.harvest(tmp_path / "c", f"{server.url}/playlist").recordings == 1
    assert [path.read_bytes() for path in (tmp_path / "c/audio").rglob("*") if path.is_file()] == [tracks[0].data]


def test_a_stream_in_fragments_arrives_whole_or_not_at_all(tracks, tmp_path):
    data, lines = (
        tracks[0].data,
        ["#EXTM3U\n#EXT-X-TARGETDURATION:1", "#EXTINF:1,", "/0.ts", "#EXTINF:1,", "/1.ts", "#EXT-X-ENDLIST"],
    )
    with StandIn(tracks[:2], failing=0.2) as server:
        tracks[0].video = {"manifest": f"{server.url}/list.m3u8"}
        server.routes = {"/list.m3u8": Answer("\n".join(lines).encode()), "/0.ts": Answer(data[:9000])}
        assert stages.harvest(tmp_path / "c", f"{server.url}/playlist").recordings == 1
        server.routes["/1.ts"] = Answer(data[9000:])
        assert stages.harvest(tmp_path / "c", retry=True).problems == []
    assert downloads(tmp_path / "c") == sorted([data, tracks[1].data])


def test_a_page_s_players_are_found_but_need_a_licence(tracks, tmp_path):
    players = "".join(f'<audio src="/media/{track.name}"></audio>' for track in tracks[:2])
    with StandIn(tracks) as server:
        server.routes["/talks"] = Answer(f"<html>{players}</html>".encode(), headers={"Content-Type": "text/html"})
        with pytest.raises(VoxmineError, match="--licence any"):
            stages.harvest(tmp_path / "c", f"{server.url}/talks")
        assert stages.harvest(tmp_path / "c", licence="any").recordings == 2
    assert [row["name"] for row in entries(tmp_path / "c")] == [f"{server.url}/media/{t.name}" for t in tracks[:2]]


def test_an_archive_search_that_ends_early_says_so(tracks, tmp_path):
    with StandIn(tracks) as server:
        server.routes["/services/search/v1/scrape"] = Answer({"items": [{"identifier": tracks[0].name}], "total": 3})
        result = stages.harvest(tmp_path / "c", f"{server.url}/details/talks", service="archive")
    assert (result.recordings, [p.detail for p in result.problems]) == (1, ["the search ended after 1 of 3 items"])


def test_commons_needs_the_operator_s_contact_and_sends_it(tracks, tmp_path):
    with StandIn(tracks[:4]) as server:
        location, options = server.options("commons")
        with pytest.raises(VoxmineError, match="--contact"):
            stages.harvest(tmp_path / "c", location, service="commons")
        assert (server.seen, Corpus(tmp_path / "c").settings.sources) == ([], ())
        stages.harvest(tmp_path / "c", location, **options)
    assert all(seen.headers["user-agent"].split()[1] == "(me@example.org)" for seen in server.seen)


def episode(track, more=""):
    return f'<item><enclosure url="/media/{track.name}" length="0"/>{more}</item>'


def test_a_feed_s_items_override_its_channel(tracks, tmp_path):
    other = 'xmlns:P="https://github.com/Podcastindex-org/podcast-namespace/blob/main/docs/1.0.md"'
    items = [
        episode(tracks[0], f'<P:person {other} role="guest">Bo</P:person>'),
        episode(tracks[1], '<pod:license url="https://example.org/terms">my-own</pod:license>'),
        episode(tracks[2], "<copyright>All rights reserved</copyright>"),
        episode(tracks[3], "<it:block>Yes</it:block>"),
        "<item><title>No enclosure</title></item>",
    ]
    with StandIn(tracks) as server:
        head = "<pod:license>CC-BY-sa-4.0</pod:license><pod:person>Ann</pod:person>"
        server.routes["/show"] = Answer(b"\n" + feed(head + '<atom:link rel="next" href="/show"/>' + "".join(items)))
        assert reasons(stages.harvest(tmp_path / "c", f"{server.url}/show")) == ["licence", "licence", "opted out"]
    assert [(r["licence"], r["metadata"]["people"]) for r in entries(tmp_path / "c")] == [("CC-BY-SA-4.0", "Bo")]


def test_a_table_can_name_urls(tracks, voices, tmp_path):
    tracks[1].licence = None
    with StandIn(tracks) as server:
        signed, video = f"{server.url}/media/{tracks[0].name}?X-Amz-Signature=s3cret", f"{server.url}/watch/"
        files = [signed, *(f"{video}{tracks[n].name}/" for n in (2, 2, 1)), voices / "07-00.flac"]
        rows = {"file": [*files, f"{server.url}/playlist"], "emotion": list("abcdef"), "start": [0, 0, 0.8, 0, 0, 0]}
        table = write_table(tmp_path / "t.csv", rows | {"end": [None, 0.8, None, None, None, None]})
        assert reasons(stages.harvest(tmp_path / "c", table)) == ["licence", "not one recording"]
        stages.harvest(tmp_path / "c")
    stages.extract(tmp_path / "c", segment="none")
    rows = rows_of(tmp_path / "c").sort_values("emotion")
    assert list(rows.source) == [signed.partition("?")[0], files[1], files[1], str(files[4])]
    assert (list(rows.emotion), set(server.deliveries().values())) == (list("abce"), {1})


def test_common_voice_is_read_by_header_with_quoting_off(voices, tmp_path):
    folder = tmp_path / "cv-corpus-17.0" / "cy"
    (folder / "clips").mkdir(parents=True)
    lines = ["path\tclient_id\tsentence\tage\tgender\taccents\tlocale"]
    lines += ['0.mp3\t9f\t"Wait, she said.\tfourties\tfemale_feminine\tWelsh\tcy', "1.mp3\t9f\t\t\t\t\tcy"]
    lines += ['2.mp3\ta1\t"A ""b"""\tteens\tdo_not_wish_to_say\t\tcy', "missing.mp3\ta1\t\t\t\t\tcy"]
    for name in ("validated.tsv", "train.tsv"):
        (folder / name).write_text("\n".join(lines))
    for number in range(4):
        shutil.copy(voices / f"00-0{number}.flac", folder / "clips" / f"{number}.mp3")
    assert reasons(stages.harvest(tmp_path / "c", folder.parent, languages=["Welsh"])) == ["missing"]
    stages.extract(tmp_path / "c")
    rows = rows_of(tmp_path / "c").fillna({"text": "", "gender": ""})
    assert rows[["source", "speaker", "text", "age_group", "gender", "licence"]].to_numpy().tolist() == [
        ["0.mp3", "9f", '"Wait, she said.', "forties", "female", "CC0-1.0"],
        ["1.mp3", "9f", "", "forties", "female", "CC0-1.0"],
        ["2.mp3", "a1", 'A "b"', "teens", "", "CC0-1.0"],
    ]
    assert stages.harvest(tmp_path / "d", folder / "train.tsv", max_items=2).recordings == 2
    (folder / "train.tsv").write_text("\n".join(lines).replace("\t", ";"))
    with pytest.raises(VoxmineError, match=r"train\.tsv has no column path"):
        stages.harvest(tmp_path / "d")


def test_limits_by_hours_duration_and_language(tracks, tmp_path):
    tracks[0].language, tracks[1].seconds, tracks[2].seconds = "de", 500, None
    tracks[3] = Track("text.flac", b"no audio" * 50)
    with StandIn(tracks) as server:
        options = {"languages": ["English"], "max_seconds": 100, "max_hours": 3.5 * tracks[4].seconds / 3600}
        result = stages.harvest(tmp_path / "c", f"{server.url}/playlist", **options)
    assert reasons(result) == ["duration", "language", "not audio"]
    lengths = [row["claimed_seconds"] for row in entries(tmp_path / "c")]
    assert sum(lengths) - max(lengths) < options["max_hours"] * 3600 <= sum(lengths)
    assert (len(downloads(tmp_path / "c")), server.requests(f"/watch/{tracks[1].name}")) == (len(lengths), [])


def test_a_feed_loses_no_episode_to_a_bad_link_a_repeated_guid_or_a_page_of_posts(tracks, tmp_path):
    items = '<item><enclosure url="http://[oops/a.mp3"/></item>' + "".join(
        episode(track, "<guid>same</guid>") for track in tracks[:2]
    )
    with StandIn(tracks) as server:
        server.routes["/show"] = Answer(feed('<atom:link rel="next" href="/older"/><item><title>News</title></item>'))
        server.routes["/older"] = Answer(feed(items))
        result = stages.harvest(tmp_path / "c", f"{server.url}/show", licence="any")
        assert (result.recordings, [problem.item for problem in result.problems]) == (2, ["http://[oops/a.mp3"])
        assert stages.harvest(tmp_path / "c").fetched.items == 0
        server.routes["/blog"] = Answer(feed("<item><title>News</title></item>"))
        assert "empty" in reasons(stages.harvest(tmp_path / "c", f"{server.url}/blog"))


def test_a_refusal_follows_the_options_and_keeps_nothing_about_the_speaker(tracks, tmp_path):
    tracks[0].seconds = 500
    with StandIn(tracks[:2]) as server:
        location, options = server.options("librivox")
        with pytest.raises(VoxmineError, match="--language any"):
            stages.harvest(tmp_path / "c", location, languages=["de"], **options)
        result = stages.harvest(tmp_path / "c", languages=["en"], max_seconds=100)
    assert (reasons(result), "--max-seconds" in str(result)) == (["duration"], True)
    with Catalogue(Corpus(tmp_path / "c")) as catalogue:
        assert catalogue.rows("SELECT speaker, credit FROM items WHERE kept IS NULL") == [(None, None)]


def test_the_common_voice_example_takes_every_stated_gender(voices, tmp_path):
    corpus = shutil.copytree(ROOT / "examples" / "common-voice", tmp_path / "c")
    (settings := corpus / "voxmine.toml").write_text(settings.read_text().replace("~/data/cv-corpus/cy", "../cy"))
    (tmp_path / "cy" / "clips").mkdir(parents=True)
    shutil.copy(voices / "00-00.flac", tmp_path / "cy" / "clips" / "0.mp3")
    (tmp_path / "cy" / "validated.tsv").write_text("client_id\tpath\tgender\n9f\t0.mp3\tnon-binary")
    stages.harvest(corpus)
    stages.extract(corpus)
    assert rows_of(corpus).gender.tolist() == ["non-binary"]


def test_a_dry_run_shows_the_licence_that_the_user_supplies(tracks, tmp_path):
    with StandIn(tracks) as server:
        plan = stages.harvest(tmp_path / "c", f"{server.url}/media/{tracks[0].name}", own_licence="cc0", dry_run=True)
    assert [line.licence for line in plan.fetched.lines] == ["CC0-1.0"]


def test_a_transcript_that_is_forbidden_or_gone_is_named_and_its_audio_kept(tracks, tmp_path, caplog):
    items = [episode(tracks[n], f'<pod:transcript url="/{name}" type="text/vtt"/>') for n, name in enumerate("ab")]
    with StandIn(tracks) as server:
        server.routes["/show"] = Answer(feed("".join(items)))
        server.routes["/robots.txt"] = Answer(b"User-agent: *\nDisallow: /a", headers={"Content-Type": "text/plain"})
        assert stages.harvest(tmp_path / "c", f"{server.url}/show", licence="any").recordings == 2
    assert (server.requests("/a"), caplog.text.count("kept without its subtitles")) == ([], 2)
