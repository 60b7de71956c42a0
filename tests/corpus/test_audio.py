import http.server
import os
import threading

import av
import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from support import RATE, encode, speech, tone, write_audio

from voxmine.corpus import spool
from voxmine.corpus.audio import from_array, span_of
from voxmine.corpus.decode import claimed_seconds, open_audio
from voxmine.corpus.errors import AudioError, VoxmineError

SPEECH = speech(3)


def decoded(path, **options):
    with open_audio(path, **options) as audio:
        return audio.samples[:], audio.damaged


@pytest.mark.parametrize(
    ("dtype", "step"), [("uint8", 2**-7), ("int8", 2**-7), ("int16", 2**-15), ("int32", 1e-7), ("uint16", 2**-15)]
)
def test_integers_are_scaled_by_their_type(dtype, step):
    info = np.iinfo(dtype)
    half = (info.max - info.min + 1) / 2
    assert from_array(np.round(SPEECH * half + info.min + half).astype(dtype), RATE) == pytest.approx(SPEECH, abs=step)


@pytest.mark.parametrize(
    "channels",
    [(1, 1), (1, 0), (0, 1), (1, -1), (0, 0, 1, 0, 0, 0), (1, 1, 0, 0)],
    ids=["copies", "left", "right", "reversed", "centre", "front"],
)
@pytest.mark.parametrize("transposed", [False, True])
def test_speech_keeps_its_level_in_any_channel_layout(channels, transposed):
    mixed = np.outer(SPEECH, channels)
    assert from_array(mixed.T if transposed else mixed, RATE) == pytest.approx(SPEECH, abs=1e-6)


def test_two_sides_of_a_call_keep_their_levels_and_can_be_picked():
    quiet = np.zeros(12 * RATE, "float32")
    call = np.column_stack([np.r_[SPEECH, quiet], np.r_[quiet, SPEECH]])
    assert from_array(call, RATE) == pytest.approx(call.sum(axis=1), abs=1e-6)
    assert np.array_equal(from_array(call, RATE, channel=1), call[:, 1])
    with pytest.raises(VoxmineError, match="no channel 2"):
        from_array(call, RATE, channel=2)


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100, 96_000])
def test_a_file_and_its_array_are_the_same(tmp_path, rate):
    samples = soxr.resample(np.tile(SPEECH, 4), RATE, rate)
    stereo = np.column_stack([samples, 0.7 * samples])
    assert np.array_equal(
        decoded(write_audio(tmp_path / "a.wav", stereo, rate, subtype="FLOAT"))[0], from_array(stereo, rate)
    )


def test_missing_samples_stay_in_their_place_through_resampling():
    samples = tone(200, 25, rate=48_000)
    samples[9 * 48_000 : 11 * 48_000], samples[20 * 48_000] = np.nan, np.inf
    missing = np.flatnonzero(np.isnan(from_array(samples, 48_000)))
    assert missing.tolist() == [*range(9 * RATE, 11 * RATE + 1), 20 * RATE]


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.mp3", "libmp3lame", 44_100),
        ("a.m4a", "aac", 48_000),
        ("a.opus", "libopus", 48_000),
        ("a.mkv", "flac", 32_000),
        ("a.mp4", "aac", 44_100),
    ],
)
def test_containers_and_codecs_keep_time_and_level(tmp_path, name, codec, rate):
    got, damaged = decoded(
        encode(tmp_path / name, soxr.resample(SPEECH, RATE, rate), rate, codec, video=name[2:] in ("mkv", "mp4"))
    )
    assert (abs(len(got) - len(SPEECH)) < 0.03 * RATE, damaged) == (True, 0)
    assert np.corrcoef(got[: len(SPEECH) - 500], SPEECH[:-500])[0, 1] > 0.98


@pytest.mark.parametrize(
    "name", ["speech.mp3", "no extension", "pipe:0", "a%03d.png", "ü [1]*?.txt", "-i", os.fsdecode(b"\xe9.wav")]
)
def test_the_name_of_a_file_does_not_matter(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "a.flac", SPEECH).rename(name)
    assert decoded(name)[0] == pytest.approx(SPEECH, abs=2**-14)


@pytest.mark.parametrize("claim", [0, 30_000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_the_length_comes_from_the_samples_and_not_the_header(tmp_path, claim):
    path = write_audio(tmp_path / "a.wav", SPEECH)
    data = bytearray(path.read_bytes())
    data[data.index(b"data") + 4 : data.index(b"data") + 8] = claim.to_bytes(4, "little")
    path.write_bytes(data)
    assert len(decoded(path)[0]) == len(SPEECH)
    assert claimed_seconds(str(path)) < 10


@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.m4a", "aac"), ("a.ogg", "libopus")])
def test_a_damaged_stretch_is_missing_and_what_follows_keeps_its_time(tmp_path, name, codec):
    path = encode(tmp_path / name, np.tile(SPEECH, 4), RATE, codec)
    clean, data = decoded(path)[0], bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 3000] = np.random.default_rng(0).bytes(3000)
    path.write_bytes(data)
    got, damaged = decoded(path)
    assert damaged
    assert 0 < np.isnan(got).mean() < 0.2
    assert len(got) == pytest.approx(len(clean), abs=400)
    assert np.corrcoef(got[10 * RATE : 11 * RATE], clean[10 * RATE : 11 * RATE])[0, 1] > 0.98


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.webm", "libopus"), ("a.aiff", "pcm_s16be")])
def test_a_download_that_broke_off_is_damaged_but_not_a_file_that_lacks_a_moment(tmp_path, name, codec):
    data = encode(path := tmp_path / name, np.tile(SPEECH, 8), RATE, codec).read_bytes()
    for share, damaged in ((1, 0), (0.98, 0), (0.5, 1)):
        path.write_bytes(data[: int(share * len(data) / 4) * 4])
        got = decoded(path)
        assert (len(got[0]) / RATE, got[1]) == (pytest.approx(24 * share, abs=0.5), damaged)


def test_an_mp3_whose_length_is_only_guessed_is_not_damaged(tmp_path):
    for rate, seconds in ((8000, 30), (128_000, 10)):
        with av.open(str(tmp_path / f"{rate}.mp3"), "w", options={"write_xing": "0", "id3v2_version": "0"}) as file:
            sound = file.add_stream("libmp3lame", rate=RATE, layout="mono", bit_rate=rate)
            frame = av.AudioFrame.from_ndarray(tone(300, seconds)[None], "flt", "mono")
            frame.sample_rate = RATE
            file.mux(sound.encode(frame) + sound.encode())
    (path := tmp_path / "joined").write_bytes(b"".join((tmp_path / f"{n}.mp3").read_bytes() for n in (8000, 128_000)))
    got, damaged = decoded(path)
    assert (claimed_seconds(str(path)) > 100, len(got) / RATE, damaged) == (True, pytest.approx(40, abs=0.5), 0)


def test_a_lost_stretch_of_an_mp3_is_estimated_from_its_bytes(tmp_path):
    path = encode(tmp_path / "a.mp3", np.tile(SPEECH, 8), RATE, "libmp3lame", bit_rate=48_000)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + bytes(len(data) // 10) + data[len(data) * 6 // 10 :])
    assert len(decoded(path)[0]) / RATE == pytest.approx(24, abs=0.4)


def test_chunks_after_a_wav_files_samples_are_not_audio_and_64_bits_are_read(tmp_path):
    path = write_audio(tmp_path / "a.wav", SPEECH)
    path.write_bytes(path.read_bytes() + b"LIST" + (5000).to_bytes(4, "little") + bytes(5000))
    assert len(decoded(path)[0]) == len(SPEECH)
    assert decoded(encode(tmp_path / "b.wav", SPEECH, RATE, "pcm_s64le"))[0] == pytest.approx(SPEECH, abs=1e-6)


def test_a_recording_past_the_limit_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr("voxmine.corpus.decode.LONGEST_HOURS", 2 / 3600)
    monkeypatch.setattr("voxmine.corpus.decode.conform", None)
    with pytest.raises(AudioError, match="too long"):
        decoded(write_audio(tmp_path / "a.flac", SPEECH))


def test_a_title_that_is_not_utf8_does_not_matter(tmp_path):
    path, title = write_audio(tmp_path / "a.wav", SPEECH), b"INFOINAM\4\0\0\0\xe4\xf6\xfc\0"
    path.write_bytes(path.read_bytes().replace(b"data", b"LIST\x10\0\0\0" + title + b"data", 1))
    assert len(decoded(path)[0]) == len(SPEECH)


def test_joined_files_may_change_their_rate(tmp_path):
    parts = [
        encode(tmp_path / f"{rate}.aac", tone(300, 2, rate=rate), rate, "aac").read_bytes() for rate in (44_100, 22_050)
    ]
    (tmp_path / "joined.aac").write_bytes(b"".join(parts))
    assert len(decoded(tmp_path / "joined.aac")[0]) == pytest.approx(4 * RATE, rel=0.05)


@pytest.mark.parametrize(
    ("content", "reason"), [(b"", "empty"), (b"just some notes\n" * 50, "not audio"), (None, "missing")]
)
def test_what_is_not_audio_is_named_with_its_reason(tmp_path, content, reason):
    if content is not None:
        (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(AudioError, match=rf"a\.wav: {reason}"):
        decoded(tmp_path / "a.wav")


@given(st.integers(0, 10_000), st.binary(min_size=1, max_size=64), st.sampled_from(["wav", "flac", "ogg"]))
def test_any_damage_gives_samples_or_a_named_reason(tmp_path_factory, place, junk, suffix):
    path = write_audio(tmp_path_factory.getbasetemp() / f"fuzzed.{suffix}", SPEECH[:8000])
    data = path.read_bytes()
    place = place % 100 if place % 2 else place % len(data)
    path.write_bytes(data[:place] + junk + data[place + len(junk) :])
    try:
        outcome = not np.isinf(decoded(path)[0]).any()
    except AudioError as error:
        outcome = bool(error.reason)
    assert outcome


def test_a_playlist_reaches_neither_a_server_nor_another_file(tmp_path, monkeypatch):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "private.wav", SPEECH)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.ts"
        (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{url}\n#EXT-X-ENDLIST\n")
        (tmp_path / "b.txt").write_text("ffconcat version 1.0\nfile private.wav\n")
        for name in ("a.m3u8", "b.txt"):
            with pytest.raises(AudioError):
                decoded(name)
        server.shutdown()
    assert not requests


@given(st.lists(st.integers(0, 300), max_size=6), st.integers(0, 900), st.integers(0, 900))
def test_a_spool_slices_like_an_array_in_memory_and_on_disk(sizes, start, stop):
    values = np.arange(sum(sizes), dtype="float32")
    with pytest.MonkeyPatch.context() as patch, spool.Spool() as held:
        patch.setattr(spool, "IN_MEMORY", 400)
        for block in np.split(values, np.cumsum(sizes, dtype=int)):
            held.append(block)
        assert np.array_equal(held[start:stop], values[start:stop])


def test_a_span_may_overshoot_a_little_but_not_lie_outside():
    assert len(span_of("a", SPEECH, 1, 3.2)) == 2 * RATE
    with pytest.raises(AudioError, match=r"1 to 3000 s, but the audio ends at 3\.000 s"):
        span_of("a", SPEECH, 1, 3000)
