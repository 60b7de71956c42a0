"""Downloads: manners, faults and guards. A second loopback address plays the public host."""

import email.utils
import gzip
import itertools
import signal
import subprocess
import time

import numpy as np
import pytest
from standins import BY, Answer, StandIn, feed
from support import VOXMINE, command, rows_of

from voxmine import stages
from voxmine.cluster import DaskEngine
from voxmine.corpus.errors import VoxmineError
from voxmine.harvest import addresses, feeds
from voxmine.harvest.pacing import pace_of

pytestmark = pytest.mark.usefixtures("quick_retries")


def listing(*urls):
    items = "".join(f'<item><enclosure url="{url}"/></item>' for url in urls)
    return Answer(feed(f"<pod:license>{BY}</pod:license>{items}"))


def outcome(tmp_path, server, *locations, **options):
    """The reasons for which `locations` fail, beside a good one."""
    good = f"{server.url}/media/{server.tracks[-1].name}"
    result = stages.harvest(tmp_path / "c", *locations, good, **options)
    assert result.recordings == len([path for path in (tmp_path / "c" / "audio").rglob("*") if path.is_file()]) > 0
    return [problem.reason for problem in result.problems]


def test_known_services_have_a_pace_that_options_can_only_slow():
    assert pace_of("https://ia800.us.archive.org/a", at_once=64).at_once == 4
    assert pace_of("https://upload.wikimedia.org/a", interval=0.01).bytes_a_second == 25e6 / 8
    assert pace_of("https://youtu.be/a", interval=2).service == pace_of("https://m.youtube.com/watch").service
    assert pace_of("https://youtu.be/a", interval=2).interval == 2
    assert pace_of("https://notarchive.org/a", at_once=64).at_once == 64


def test_one_pace_holds_for_four_workers_and_the_driver(tracks, tmp_path):
    tracks = [type(t)(f"{n}-{t.name}", t.data + bytes(n)) for n in range(4) for t in tracks]
    with StandIn(tracks, failing=0.2, latency=0.1) as server, DaskEngine(workers=4) as engine:
        server.page = 32  # a batch for each idle worker at once; then the driver asks for the next page beside them
        options = {"pace": 25, "connections": 2, "download": "workers", "engine": engine}
        assert stages.harvest(tmp_path / "c", f"{server.url}/feed", **options).recordings == 40
        assert all(log for log in engine.client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert (server.most_at_once(), set(server.deliveries().values())) == (2, {1})
    starts = np.sort([seen.began for seen in server.seen])
    assert (starts[10:] - starts[:-10]).min() > 9 / 25


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_back_every_request_to_the_host(as_date, tracks, tmp_path):
    with StandIn(tracks) as server:

        def once(_):
            server.routes.clear()
            wait = email.utils.formatdate(time.time() + 2, usegmt=True) if as_date else "1"
            return Answer(status=429, headers={"Retry-After": wait})

        server.routes[path := f"/media/{tracks[0].name}"] = once
        assert stages.harvest(tmp_path / "c", f"{server.url}/feed", connections=1).recordings == 10
    refused = server.requests(path)[0]
    assert min(seen.began for seen in server.seen if seen.began > refused.began) - refused.began > 0.95


def test_a_long_retry_after_ends_the_source_for_now(tracks, tmp_path):
    with StandIn(tracks) as server:
        server.routes["/robots.txt"] = Answer(status=503, headers={"Retry-After": "3600"})
        with pytest.raises(VoxmineError, match="No audio was taken"):
            stages.harvest(tmp_path / "c", f"{server.url}/feed")
        assert (len(server.requests("/robots")), server.requests("/media")) == (1, [])
        server.routes.clear()
        assert stages.harvest(tmp_path / "c").problems == []


@pytest.mark.parametrize("changes", [False, True])
def test_a_download_resumes_unless_the_file_has_changed(changes, tracks, tmp_path):
    first, second = tracks[0].data, tracks[changes].data
    answers = iter(
        [Answer(first, headers={"ETag": '"a"'}, cut=9000), Answer(second, headers={"ETag": f'"{"ab"[changes]}"'})]
    )
    with StandIn() as server:
        server.routes["/a.flac"] = lambda _: next(answers)
        stages.harvest(tmp_path / "c", f"{server.url}/a.flac")
    assert [seen.headers.get("range") for seen in server.seen] == [None, "bytes=9000-"]
    assert [path.read_bytes() for path in (tmp_path / "c" / "audio").rglob("*.flac")] == [second]


def test_temporary_failures_are_tried_by_the_next_harvest_and_lasting_ones_are_not(tracks, tmp_path):
    with StandIn(tracks[:3]) as server:
        server.routes = {f"/media/{track.name}": Answer(status=s) for track, s in zip(tracks, (500, 410), strict=False)}
        assert outcome(tmp_path, server, f"{server.url}/feed") == ["unavailable", "not found"]
        server.routes.clear()
        assert outcome(tmp_path, server, f"{server.url}/feed") == ["not found"]
        assert outcome(tmp_path, server, f"{server.url}/feed", retry=True) == []


def test_a_file_that_differs_from_its_listed_sum_is_not_kept(tracks, tmp_path):
    with StandIn(tracks[:2]) as server:
        server.routes[f"/media/{tracks[0].name}"] = Answer(tracks[0].data[:-1])
        result = stages.harvest(tmp_path / "c", f"{server.url}/details/talks", service="archive")
    assert [problem.detail for problem in result.problems] == ["its md5 sum differs from the one listed"]


def trickle():
    while True:
        time.sleep(0.02)
        yield b"<rss>"


LAUGHS = b'<!DOCTYPE r [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><rss><channel>&b;</channel></rss>'
HOSTILE = {
    "huge.mp3": (lambda: Answer(iter([b""]), headers={"Content-Length": 10**12}), "too large"),
    "endless.mp3": (lambda: Answer(itertools.repeat(bytes(2**16))), "too large"),
    "radio.mp3": (lambda: Answer(trickle(), headers={"icy-name": "Radio"}), "not audio"),
    "slow.mp3": (lambda: Answer(trickle()), "too slow"),
    "login.mp3": (lambda: Answer(b"<html>", headers={"Content-Type": "text/html"}), "not audio"),
    "loop.mp3": (lambda: Answer(status=302, headers={"Location": "/loop.mp3"}), "malformed"),
    "local.mp3": (lambda: Answer(status=302, headers={"Location": f"file://{__file__}"}), "unsafe link"),
    "endless.rss": (lambda: Answer(itertools.repeat(b"<item/>" * 10_000)), "too large"),
    "slow.rss": (lambda: Answer(trickle()), "too slow"),
    "packed.rss": (lambda: Answer(gzip.compress(bytes(10**8), 1), headers={"Content-Encoding": "gzip"}), "too large"),
    "twice.rss": (lambda: Answer(b"x", headers={"Content-Encoding": "gzip, gzip"}), "malformed"),
    "laughs.rss": (lambda: Answer(LAUGHS), "malformed"),
    "deep.rss": (lambda: Answer(b"<a>" * 100_000), "too large"),
    "broken.rss": (lambda: Answer(feed("<title>A & B</title>")), "malformed"),
    "local.rss": (lambda: listing(f"file://{__file__}"), "unsafe link"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_what_is_huge_endless_or_malformed_is_refused_and_the_rest_goes_on(name, tracks, tmp_path):
    answer, reason = HOSTILE[name]
    with StandIn(tracks) as server:
        server.routes[f"/{name}"] = lambda _: answer()
        timeout = 0.5 if name.startswith("slow") else 30
        assert outcome(tmp_path, server, f"{server.url}/{name}", max_megabytes=5, timeout=timeout) == [reason]


def test_a_feed_of_endless_pages_is_cut_short(tracks, tmp_path, monkeypatch):
    monkeypatch.setattr(feeds, "MOST_PAGES", 5)
    numbers = itertools.count()
    with StandIn(tracks) as server:
        page = '<atom:link rel="next" href="?{0}"/><item><enclosure url="/{0}.mp3"/></item>'
        server.routes["/a.rss"] = lambda _: Answer(feed(page.format(next(numbers))))
        assert outcome(tmp_path, server, f"{server.url}/a.rss") == ["licence"] * 5 + ["too large"]


def test_opt_outs_are_obeyed(tracks, tmp_path):
    media = [f"/media/{track.name}" for track in tracks]
    html = {"Content-Type": "text/html"}
    with StandIn(tracks) as server:
        server.routes = {
            "/robots.txt": Answer(
                b"User-agent: *\nDisallow: /media/00-*.flac$", headers={"Content-Type": "text/plain"}
            ),
            "/a.rss": listing(*media[1:5]),
            media[2]: Answer(tracks[2].data, headers={"X-Robots-Tag": "noindex, NoAI"}),
            media[3]: Answer(tracks[3].data, headers={"TDM-Reservation": "1"}),
            media[4]: Answer(tracks[4].data, headers={"X-Robots-Tag": "otherbot: noai"}),
            "/b.rss": Answer(feed(f'<pod:block>yes</pod:block><item><enclosure url="{media[5]}"/></item>')),
            "/page": Answer(
                f'<meta content="noai" name=robots><audio src="{media[6]}"></audio>'.encode(), headers=html
            ),
        }
        sources = (server.url + path for path in ("/a.rss", "/b.rss", "/page"))
        assert outcome(tmp_path, server, *sources, licence="any") == ["opted out"] * 5
    assert not [path for path in (media[1], media[5], media[6]) if server.requests(path)]


@pytest.fixture
def public(monkeypatch):
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.2")
    monkeypatch.setattr(addresses, "is_private", addresses.is_private.__wrapped__)
    try:
        server = StandIn(host="127.0.0.2")
    except OSError:
        pytest.skip("this system has one loopback address")
    with server:
        yield server


@pytest.mark.parametrize("way", ["/feed.rss", "/moved.mp3", "/paged.rss", "/page", "/watch/v"])
def test_a_public_host_never_leads_to_a_private_one(way, public, tracks, tmp_path):
    with StandIn(tracks) as private:
        secret, public.tracks = f"{private.url}/media/{tracks[0].name}", tracks
        paged = f'<atom:link rel="next" href="{private.url}/feed"/><item><enclosure url="/media/00-01.flac"/></item>'
        public.routes = {
            "/feed.rss": listing(secret),
            "/moved.mp3": Answer(status=302, headers={"Location": secret}),
            "/paged.rss": Answer(feed(paged)),
            "/page": Answer(f'<audio src="{secret}"></audio>'.encode(), headers={"Content-Type": "text/html"}),
            "/watch/v": Answer({"title": "v", "formats": [{"url": secret, "ext": "m4a"}]}),
            "/comments/v": Answer([]),
        }
        assert outcome(tmp_path, public, public.url + way, licence="any") == ["unsafe link"]
    assert private.seen == []


def test_a_private_feed_may_lead_out_but_not_out_and_back(public, tracks, tmp_path):
    with StandIn(tracks) as private:
        public.tracks, back = tracks, {"Location": f"{private.url}/media/{tracks[2].name}"}
        public.routes["/back"] = Answer(status=302, headers=back)
        private.routes["/a.rss"] = listing(f"{public.url}/media/00-00.flac", f"{public.url}/back", "/media/00-01.flac")
        assert outcome(tmp_path, private, f"{private.url}/a.rss") == ["unsafe link"]
    assert sorted(private.deliveries()) == ["00-01.flac", tracks[-1].name]


def test_a_name_that_turns_private_after_it_was_looked_up_is_sent_nothing(public, tracks, tmp_path, monkeypatch):
    monkeypatch.setattr(addresses, "is_private", lambda host: False)
    with StandIn(tracks) as private:
        public.tracks, public.routes["/a.rss"] = tracks, listing(f"{private.url}/media/00-00.flac")
        assert outcome(tmp_path, public, f"{public.url}/a.rss") == ["unsafe link"]
    assert private.seen == []


@pytest.mark.parametrize(
    "address", ["10.0.0.1", "100.64.0.1", "::1", "::ffff:192.168.0.1", "64:ff9b::a00:1", "fe80::1%1"]
)
def test_private_addresses_in_any_form(address):
    assert (addresses.is_public(address), addresses.is_public("::ffff:8.8.8.8")) == (False, True)


def test_a_password_is_sent_and_stays_out_of_the_export(tracks, tmp_path):
    with StandIn(tracks[:1]) as server:
        done = command("harvest", tmp_path / "c", server.url.replace("//", "//me:s3cret@") + "/feed?token=s3cret")
    assert server.requests("/feed")[0].headers["authorization"].startswith("Basic")
    stages.extract(tmp_path / "c")
    shown = rows_of(tmp_path / "c").to_csv() + done.stdout + done.stderr + str(stages.status(tmp_path / "c"))
    assert "s3cret" not in shown


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_harvest_continues_and_leaves_no_partial_file(stop, tracks, tmp_path):
    def stalling():
        yield tracks[-1].data[:5000]
        time.sleep(60)

    with StandIn(tracks) as server:
        server.routes[last := f"/media/{tracks[-1].name}"] = Answer(stalling())
        job = subprocess.Popen([VOXMINE, "harvest", tmp_path / "c", f"{server.url}/feed"], stderr=subprocess.DEVNULL)
        while job.poll() is None and not (server.requests(last) and len(list(tmp_path.glob("c/audio/??/*"))) == 9):
            time.sleep(0.05)
        job.send_signal(stop)
        assert job.wait(20) == (130 if stop == signal.SIGINT else -9)
        server.routes.clear()
        assert stages.harvest(tmp_path / "c").recordings == 10
    files = [path for path in (tmp_path / "c" / "audio").rglob("*") if path.is_file()]
    assert sorted(path.read_bytes() for path in files) == sorted(track.data for track in tracks)


def test_downloads_move_with_the_corpus_and_one_that_has_gone_is_fetched_again(tracks, tmp_path):
    with StandIn(tracks[:2]) as server:
        stages.harvest(tmp_path / "c", f"{server.url}/feed")
        corpus = (tmp_path / "c").rename(tmp_path / "moved")
        next(corpus.glob("audio/??/*")).unlink()
        assert [problem.reason for problem in stages.status(corpus).problems] == ["gone"]
        assert stages.harvest(corpus).fetched.items == 1
    stages.extract(corpus)
    assert rows_of(corpus, audio=True).audio.notna().tolist() == [True, True]
