import struct
import sys

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_cbss.io import AudioReader, containers
from sklearn_cbss.metrics import si_sdr

from ..files import cut, declaring, edited, encode, write
from ..scenes import room

RATE = 16000
SOUND = np.round(room(duration=3, sample_rate=RATE).data * 2**15) / 2**15
TAG = b"LIST" + struct.pack("<I", 17) + b"INFOINAM\5\0\0\0take\0\0"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path):
    return AudioReader(path).read()


@pytest.mark.parametrize("suffix", ["wav", "rf64", "w64", "aiff", "au", "caf", "flac", "nist"])
def test_lossless_files_come_back_exactly_or_are_refused_if_cut(suffix):
    path = write(f"a.{suffix}", SOUND)
    assert_array_equal(read(path), SOUND)
    for share in [0.99, 0.5]:
        with pytest.raises(ValueError, match="truncated"):
            read(cut(path, share))


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"])
@pytest.mark.parametrize("n_channels", [1, 3, 64])
def test_every_sample_format_and_width_even_past_the_declared_end(subtype, n_channels):
    data = np.random.default_rng(0).uniform(-0.5, 0.5, (5001, n_channels))
    path = write("a.wav", data, subtype=subtype)
    assert_allclose(whole := read(path), data, atol=0.02 if subtype in ("PCM_U8", "ULAW") else 1e-6)
    assert_array_equal(read(declaring(path, 1001))[:5001], whole)


@pytest.mark.parametrize("size", [0, 4, 40_000, 40_001, 2**31 - 1, 2**31, 2**32 - 1])
def test_a_wav_header_that_was_never_finished(size):
    assert_array_equal(read(declaring(write("a.wav", SOUND), size)), SOUND)


def test_silence_past_the_declared_end_is_sound_and_metadata_is_not():
    data = np.vstack([SOUND, 0 * SOUND])
    assert_array_equal(read(declaring(write("a.wav", data), SOUND.size * 2)), data)
    for tail in [TAG, b"iXML\3\0\0\0<a>\0" + TAG, b"TAG" + bytes(125)]:
        assert_array_equal(read(edited(write("a.wav", SOUND), lambda b, t=tail: b + t)), SOUND)


@pytest.mark.parametrize("suffix", ["rf64", "w64", "aiff", "au"])
def test_other_headers_that_declare_too_little(suffix):
    short, path = write(f"short.{suffix}", SOUND[:8000]).read_bytes(), write(f"a.{suffix}", SOUND)
    n_header = len(short) - 4 * 8000
    assert_array_equal(read(edited(path, lambda b: short[:n_header] + b[n_header:])), SOUND)


@pytest.mark.parametrize("tail", [b"", TAG])
def test_a_size_that_wrapped_around_4_gib(tail, tmp_path):
    with (tmp_path / "sparse").open("w+b") as file:
        file.seek(2**32 + 1044)
        file.write(tail)
        size = 2**32 + 1044 + len(tail)
        assert containers.end_of_samples(file, "wav", 1044, size) == 2**32 + 1044


def piped_flac():
    return edited(write("a.flac", SOUND, RATE), lambda b: b[:22] + bytes(4) + b[26:])


@pytest.mark.parametrize(
    "make",
    [
        piped_flac,
        lambda: write("a.mp3", SOUND, RATE),
        lambda: write("a.ogg", SOUND, RATE),
        lambda: encode("a.m4a", SOUND, RATE, "aac"),
        lambda: encode("a.mp4", SOUND, RATE, "aac", video=True),
        lambda: encode("a.mkv", SOUND, RATE, "flac", video=True),
    ],
    ids=["piped flac", "mp3", "ogg", "phone", "video", "matroska"],
)
def test_coded_files_keep_their_length_and_timing(make):
    assert si_sdr(SOUND, read(make())) > 12


@pytest.mark.parametrize("loud_first", [False, True])
def test_an_mp3_file_whose_length_can_only_be_guessed(loud_first):
    halves = [0 * SOUND, np.random.default_rng(0).uniform(-0.5, 0.5, SOUND.shape)]
    path = write("a.mp3", np.vstack(halves[:: -1 if loud_first else 1]), RATE)
    edited(path, lambda content: content[content.index(content[:2], 100) :])  # no table of contents
    assert 0 <= len(read(path)) - 2 * len(SOUND) < 3000


@pytest.mark.parametrize(
    ("make", "between"),
    [
        (lambda: encode("a.mp3", SOUND, RATE, "mp3"), b""),
        (lambda: encode("a.mp3", SOUND, RATE, "mp3"), b"TAG" + bytes(125)),
        (lambda: encode("a.mp3", SOUND, RATE, "mp3", write_xing="0"), b""),
        (lambda: write("a.mp3", SOUND, RATE), b""),
        (lambda: write("a.ogg", SOUND, RATE), b""),
    ],
    ids=["tagged", "both tags", "no table", "bare", "chained ogg"],
)
def test_two_files_joined_end_to_end(make, between):
    first = make().read_bytes()
    both = read(edited(make(), lambda second: first + between + second + between))
    assert 0 <= len(both) - 2 * len(SOUND) < 4000
    assert np.sum(both**2) == pytest.approx(2 * np.sum(read(make()) ** 2), rel=0.01)


def spoilt(content):
    return content[: len(content) // 2] + bytes(9000) + content[len(content) // 2 + 9000 :]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: cut(write("a.mp3", SOUND)), "truncated"),
        (lambda: cut(write("a.ogg", SOUND), 0.9), "truncated"),
        (lambda: cut(encode("a.m4a", SOUND, RATE, "aac")), "truncated"),
        (lambda: cut(encode("a.m4a", SOUND, RATE, "aac", movflags="faststart")), "truncated"),
        (lambda: cut(encode("a.mkv", SOUND, RATE, "flac", video=True)), "truncated"),
        (lambda: edited(write("a.flac", SOUND), spoilt), "damaged|lost a part"),
        (lambda: edited(encode("a.mp3", SOUND, RATE, "mp3"), spoilt), "damaged"),
        (lambda: edited(write("a.wav", SOUND), lambda b: b + b), "joined end to end"),
        (
            lambda: edited(
                encode("a.mp3", SOUND, RATE, "mp3"),
                lambda b: b + encode("b.mp3", SOUND, 32000, "mp3").read_bytes(),
            ),
            "sample rate or the channels change at 3",
        ),
        (lambda: encode("a.mp4", SOUND, RATE, "aac", video=True, n_tracks=0), "no sound track"),
        (lambda: encode("a.mp4", SOUND, RATE, "aac", n_tracks=2), "2 sound tracks.*--merge"),
        (lambda: write("a.raw", SOUND, subtype="PCM_16"), "without a header"),
        (lambda: [write("a.wav", SOUND), write("b.wav", SOUND, RATE)], "rates differ.*b.wav"),
        (lambda: [write("a.wav", SOUND), write("b.wav", SOUND[:9000])], "lengths.*1.1 s in b.wav"),
        (lambda: [write("a.wav", SOUND), cut(write("b.wav", SOUND))], "b.wav: .*truncated"),
    ],
)
def test_what_cannot_be_read_whole_names_its_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        read(make())


def test_files_merge_in_blocks_and_a_short_one_is_filled_up():
    paths = [write("b.flac", SOUND[:-777, 0]), write("a.wav", SOUND)]
    blocks = list(AudioReader(paths, block_size=500))
    assert {len(block) for block in blocks} == {500}
    assert_array_equal(np.vstack(blocks), np.c_[np.pad(SOUND[:-777, 0], (0, 777)), SOUND])


def test_the_tracks_of_one_file_merge_too():
    path = encode("a.mov", SOUND[:, :1], RATE, "pcm_s16le", n_tracks=3)
    assert_array_equal(read([path]), SOUND[:, [0, 0, 0]])


@pytest.mark.skipif(sys.platform == "win32", reason="no such name can exist")
def test_a_name_is_never_an_address():
    assert_array_equal(read(write("concat:a|b.wav", SOUND)), SOUND)


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    path = tmp_path / "tagged.wav"
    with soundfile.SoundFile(path, "w", 8000, 2) as file:
        file.title = "cafe"
        file.write(np.full((800, 2), 0.5))
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert_allclose(read(path), np.full((800, 2), 0.5), atol=1e-4)
