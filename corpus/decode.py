"""Decoding the audio of any container, video included, in blocks. Lengths come from samples, never from a header."""

import contextlib
import io
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np

from .audio import MIX_SECONDS, RATE, conform, to_float, unusable
from .errors import AudioError
from .spool import Spool

LONGEST_HOURS = 100
_LONGEST_GAP = 600  # seconds; a longer jump in the time stamps is a new clock, not lost audio
_SHORTEST_GAP = 0.05
_MOST_READ_ERRORS = 100
_SHORTFALL = 1, 0.05  # seconds, and a share of the length, that a header may claim in vain
# A playlist is a file too. With no protocol allowed, it can reach neither the network nor other files.
_CONTAINED = {"protocol_whitelist": "none"}


@dataclass(frozen=True)
class Audio:
    """A decoded file. `rate` and `channels` are the file's own; `damaged` counts the stretches that were lost."""

    samples: Spool
    rate: int
    channels: int
    damaged: int


class _Nameless:
    """A file that FFmpeg must recognise by its content, and whose name it cannot take for a URL or a pattern."""

    def __init__(self, file: Any) -> None:
        self.read, self.tell, self._seek = file.read, file.tell, file.seek

    def seek(self, offset: int, whence: int) -> int:
        try:
            return int(self._seek(offset, whence))
        except (OSError, ValueError):  # a damaged header points outside the file
            return -1


@contextlib.contextmanager
def open_audio(
    path: str | os.PathLike[str], *, channel: int | None = None, until: float | None = None
) -> Iterator[Audio]:
    """Decode a file, or at least its first `until` seconds, or raise `AudioError`."""
    name = os.fspath(path)
    with Spool() as samples:
        with _container(name) as container:
            reader, longest = _Reader(name, container, channel), LONGEST_HOURS * 3600
            too_long = AudioError(name, "too long", f"over {LONGEST_HOURS} hours; split it")
            if until is None and (container.duration or 0) > longest * av.time_base and packet_seconds(name) > longest:
                raise too_long
            for block in reader.conformed():
                samples.append(block)
                if until is not None and len(samples) > until * RATE:
                    break
                if len(samples) > longest * RATE:
                    raise too_long
        if not len(samples):
            raise AudioError(name, *(("corrupt", "no packet decodes") if reader.damaged else ("empty", "no samples")))
        yield Audio(samples, reader.rate, reader.channels, reader.damaged)


def claimed_seconds(path: str) -> float:
    """The length that the header claims, within what the file's size allows: good for planning work, and no more."""
    with _container(path) as container:
        size = Path(path).stat().st_size
        claimed = (container.duration or 0) / av.time_base
    return claimed if 0 < claimed < size / 100 else size / 16_000


def packet_seconds(path: str) -> float:
    """The length from counting packets, which no header can mislead, at a fraction of the cost of decoding."""
    with _container(path) as container:
        stream = container.streams.audio[0]
        ticks = sum(packet.duration or 0 for packet in _Reader(path, container, None).packets(stream) if packet)
        seconds = float(ticks * (stream.time_base or 0))
    return seconds or claimed_seconds(path)


@contextlib.contextmanager
def _container(name: str) -> Iterator[Any]:
    with contextlib.ExitStack() as stack:
        try:
            if Path(name).exists() and not Path(name).is_file():
                raise AudioError(name, "not audio", "not a regular file")
            file = stack.enter_context(Path(name).open("rb"))
            if not file.peek(1):
                raise AudioError(name, "empty", "0 bytes")
            container = av.open(_Nameless(file), "r", options=_options(file))
        except av.FFmpegError:
            raise AudioError(name, "not audio", "no known audio or video format, or its header is corrupt") from None
        except OSError as error:
            reason = "missing" if isinstance(error, FileNotFoundError) else "unreadable"
            raise AudioError(name, reason, str(error.strerror)) from None
        stack.enter_context(container)
        if not container.streams.audio:
            raise AudioError(name, "not audio", f"a {container.format.name} file with no sound track")
        if container.streams.audio[0].codec_context is None:
            raise AudioError(name, "not audio", "its sound track has an unknown codec")
        yield container


def _options(file: io.BufferedReader) -> dict[str, str]:
    """FFmpeg would spend 3 ms searching each WAV file for compressed audio, read tiny packets, and trust its size."""
    head, size = file.peek(4096), os.fstat(file.fileno()).st_size
    if head[8:12] != b"WAVE":
        return _CONTAINED
    options = _CONTAINED | {"max_probe_packets": "1", "max_size": str(min(max(size // 200, 4096), 2**18))}
    if head[:4] == b"RIFF" and (data := head.find(b"data")) > 0:
        # A recorder that crashed leaves a size that is too small: more samples follow it, and not another chunk.
        end = data + 8 + int.from_bytes(head[data + 4 : data + 8], "little")
        if end + 1024 < size and not re.match(
            rb".?(ID3|[A-Za-z_][\w ]{3}...\0)", os.pread(file.fileno(), 9, end), re.S
        ):
            options["ignore_length"] = "1"
    return options


class _Reader:
    """The first sound track of a container, with NaN for what was lost so that later audio keeps its time."""

    def __init__(self, name: str, container: Any, channel: int | None) -> None:
        self.name, self.container, self.channel = name, container, channel
        self.rate = self.channels = self.damaged = 0

    def conformed(self) -> Iterator[np.ndarray]:
        # Joined files change their rate or channels midway; each part is conformed on its own.
        for (rate, channels, _), frames in itertools.groupby(self._frames(), key=lambda pair: pair[0]):
            if problem := unusable(rate, channels, self.channel):
                raise AudioError(self.name, "unusable", problem)
            self.rate, self.channels = self.rate or rate, self.channels or channels
            yield from conform(_blocks((frame for _, frame in frames), rate, channels), rate, self.channel)

    def _frames(self) -> Iterator[tuple[tuple[int, int, str], Any]]:
        """Each frame after its form; in place of a frame, the number of samples that are missing there."""
        stream = self.container.streams.audio[0]
        stream.codec_context.thread_count = 1
        if stream.codec_context.name == "flac":  # its checksums can be trusted, and a frame that fails one is noise
            stream.codec_context.options = {"err_detect": "crccheck+explode"}
        decode, tick = stream.codec_context.decode, float(stream.time_base or 0)
        # Times count from the start of the file, as in a player, even if a video's sound begins later.
        due = None if self.container.start_time is None else self.container.start_time / av.time_base
        # A bare MP3 has no clock, so the bytes between two good packets must tell how much time was lost.
        bare, lost, seconds, size, position = self.container.format.name == "mp3", 0.0, 0.0, 0, 0
        for packet in self.packets(stream):
            skipped = packet.pos - position if bare and position and packet is not None and packet.pos else 0
            try:
                frames = decode(packet)
                if packet is not None:
                    size, position = size + packet.size, packet.pos and packet.pos + packet.size
            except av.FFmpegError:
                self.damaged += packet is not None
                lost += 0 if bare or packet is None else (packet.duration or 0) * tick
                continue
            if skipped > 0 and self._is_no_tag(packet.pos - skipped):
                lost = skipped * seconds / size
            for frame in frames:
                rate, stamp = frame.sample_rate, frame.pts
                form = rate, frame.layout.nb_channels, frame.format.name
                if stamp is not None and due is not None and _SHORTEST_GAP < stamp * tick - due < _LONGEST_GAP:
                    self.damaged += bool(seconds) and not lost  # the container dropped it without a word
                    lost = stamp * tick - due
                if 0 < lost < _LONGEST_GAP:
                    yield form, round(lost * rate)
                yield form, frame
                seconds += frame.samples / (rate or 1)
                start = stamp * tick if stamp is not None else None if due is None else due + lost
                due, lost = None if start is None else start + frame.samples / (rate or 1), 0.0
        self.damaged += not self.damaged and seconds > 0 and self._is_cut_off(stream, max(seconds, due or 0))

    def _is_cut_off(self, stream: Any, seconds: float) -> bool:
        """Whether the header claims far more sound than there is. A length guessed from the file's size is no claim."""
        if self.container.format.name == "asf":  # it gives each track the length of the longest
            return False
        whole = (self.container.duration or 0) / av.time_base * (len(self.container.streams) == 1)
        claimed = float(stream.duration * stream.time_base) if stream.duration else whole
        guessed = 0 < claimed * (stream.codec_context.bit_rate or 0) / 8 <= 1.01 * self.container.size
        return not guessed and claimed - seconds > max(_SHORTFALL[0], _SHORTFALL[1] * claimed)

    def _is_no_tag(self, position: int) -> bool:
        """Files that were joined have their tags in the middle, and those stand for no time."""
        with Path(self.name).open("rb") as file:
            file.seek(position)
            return file.read(3) not in (b"ID3", b"TAG", b"APE")

    def packets(self, stream: Any) -> Iterator[Any]:
        """The stream's packets, reading on past damage, and then `None`, which drains the decoder."""
        for _ in range(_MOST_READ_ERRORS):
            try:
                yield from (packet for packet in self.container.demux(stream) if packet.size)
                break
            except av.FFmpegError:
                self.damaged += 1
        yield None


def _blocks(frames: Iterator[Any], rate: int, channels: int) -> Iterator[np.ndarray]:
    """Frames of one form, as float blocks [channel, sample] of the same length whatever the codec's own."""
    size, held, count = MIX_SECONDS * rate, [], 0
    for part in _arrays(frames, size, channels):
        held.append(part)
        count += part.shape[1]
        while count >= size:
            joined = held[0] if len(held) == 1 else np.concatenate(held, axis=1)
            yield joined[:, :size]
            count -= size
            held = [joined[:, size:]] if count else []
    if count:
        yield np.concatenate(held, axis=1)


def _arrays(frames: Iterator[Any], size: int, channels: int) -> Iterator[np.ndarray]:
    """Frames as arrays. FFmpeg's queue joins them, which is several times quicker than an array for each."""
    queue = av.AudioFifo()
    for frame in itertools.chain(frames, [0]):
        if isinstance(frame, int):
            if queue.samples:
                yield _array(queue.read(), channels)
            for first in range(0, frame, size):
                yield np.full((channels, min(size, frame - first)), np.nan, np.float32)
        else:
            frame.pts = None
            queue.write(frame)
            while queue.samples >= size:
                yield _array(queue.read(size), channels)


def _array(frame: Any, channels: int) -> np.ndarray:
    dtype = av.audio.frame.format_dtypes.get(frame.format.name, "i8")  # PyAV leaves out 64-bit integers
    if frame.format.is_planar and channels > 1:
        return to_float(np.stack([np.frombuffer(plane, dtype, frame.samples) for plane in frame.planes]))
    return to_float(np.frombuffer(frame.planes[0], dtype, frame.samples * channels).reshape(-1, channels).T)
