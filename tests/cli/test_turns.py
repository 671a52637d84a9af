import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose
from scipy.signal import resample_poly

from sklearn_cbss.cli import main
from sklearn_cbss.io import read_rttm
from sklearn_cbss.metrics import diarization_error, si_sdr

from ..files import write
from ..scenes import conversation, ratios

TALK = conversation()
COMMAND = ["separate", "mix.wav", "-o", "out"]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("mix.wav", TALK.data, subtype="FLOAT")


def given(names, turns=TALK.turns, recording="mix"):
    lines = [
        f"SPEAKER {recording} 1 {a} {b - a} <NA> <NA> {names[k]} <NA> <NA>\n" for a, b, k in turns
    ]
    Path("turns.rttm").write_text("".join(lines), "utf-8")
    return ["--turns", "turns.rttm"]


def tracks(*labels):
    return np.column_stack([soundfile.read(f"out/mix_source{label}.wav")[0] for label in labels])


def manifest():
    return list(map(json.loads, Path("out/mix_clips/manifest.jsonl").read_text().splitlines()))


def test_given_names_become_those_of_the_tracks(capsys):
    assert main([*COMMAND, *given(["Ann", "Bo", "Zoë"])]) == 0
    assert ratios(TALK.sources, tracks("_Ann", "_Bo", "_Zoë")).min() > 14
    assert re.search(r"3 talkers; estimated quality \d\d, \d\d, \d\d dB", capsys.readouterr().out)
    assert main(COMMAND) == 1
    assert main([*COMMAND, "--overwrite"]) == 0
    assert sorted(file.name for file in Path("out").iterdir()) == [
        f"mix_source{k}.wav" for k in "123"
    ]


@pytest.mark.parametrize(
    "names",
    [["../../up", "..\\..\\up", "/tmp/x"], ["bo", "Bo", "\"a',$(b)"], ["x" * 300, "*", "CON"]],
)
def test_names_stay_text(names, tmp_path):
    for _ in range(2):
        assert main([*COMMAND, *given(names), "--clips", "--rttm", "--overwrite"]) == 0
    assert {path.name for path in tmp_path.iterdir()} == {"mix.wav", "turns.rttm", "out"}
    assert len({path.name.lower() for path in Path("out").glob("*.wav")}) == 3
    assert {entry["speaker"] for entry in manifest()} == set(names)
    assert diarization_error(TALK.turns, read_rttm("out/mix.rttm")) < 0.01


def test_its_own_turns_can_be_fed_back_and_are_not_lost():
    assert main([*COMMAND, "--rttm"]) == 0
    first, text = tracks(1, 2, 3), Path("out/mix.rttm").read_text()
    assert main([*COMMAND, "--turns", "out/mix.rttm", "--overwrite"]) == 0
    assert Path("out/mix.rttm").read_text() == text
    assert si_sdr(TALK.sources, tracks(1, 2, 3)) > si_sdr(TALK.sources, first) - 1
    assert ratios(first, tracks(1, 2, 3)).min() > 20


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"turns": [(0, 3, 0), (9, 8, 1)]}, "line 2: .*reversed"),
        ({"turns": [(0, 3, 0), (19, 30, 1)]}, "line 2: .*beyond the recording"),
        ({"recording": "other"}, "line 1: .*of the recording 'other'"),
    ],
)
def test_a_wrong_turn_is_named_by_its_line(options, cause, capsys):
    assert main([*COMMAND, *given("abc", **options)]) == 1
    assert re.fullmatch(f"error: .*turns.rttm, {cause}.*\n", capsys.readouterr().err)
    assert not Path("out").exists()


def test_each_clip_is_its_part_of_the_track_at_16_khz():
    assert main([*COMMAND, "--clips"]) == 0
    entries = manifest()
    found = [(e["start"], e["start"] + e["duration"], e["speaker"]) for e in entries]
    assert diarization_error(TALK.turns, found) < 0.1
    for entry in entries:
        clip, rate = soundfile.read(Path("out/mix_clips", entry["audio_filepath"]))
        track = resample_poly(soundfile.read(f"out/{entry['speaker']}.wav")[0], 2, 1)
        assert (rate, len(clip) / rate) == (16000, pytest.approx(entry["duration"], abs=1e-3))
        assert si_sdr(track[round(entry["start"] * rate) :][: len(clip)], clip) > 25


@pytest.mark.parametrize("name", ["notes.txt", "manifest.jsonl"])
def test_clips_with_the_users_work_among_them_are_not_replaced(name, capsys):
    assert main([*COMMAND, "--clips"]) == 0
    Path("out/mix_clips", name).write_text(json.dumps(manifest()[0] | {"text": "hello"}) + "\n")
    assert main([*COMMAND, "--clips", "--overwrite"]) == 1
    assert "is not this command's" in capsys.readouterr().err
    assert main([*COMMAND, "--overwrite"]) == 0
    assert "hello" in Path("out/mix_clips", name).read_text()


@pytest.mark.parametrize(
    ("options", "channel", "are_close"),
    [
        ([], 0, False),
        (["--reference-channel", "2"], 2, False),
        ([], 0, True),
        (["--linear"], 0, False),
    ],
)
def test_the_tracks_and_the_rest_add_up_to_the_reference_channel(options, channel, are_close):
    X = TALK.sources + 0.2 * TALK.data[:, 1:] if are_close else TALK.data
    write("mix.wav", X, subtype="FLOAT")
    assert main([*COMMAND, "--rest", *options]) == 0
    rest, *parts = (soundfile.read(path)[0] for path in sorted(Path("out").iterdir()))
    assert_allclose(rest + sum(parts), X[:, channel], atol=1e-6)
    assert rest.var() < 0.02 * X[:, channel].var()


def test_an_empty_room_gives_no_track_and_all_of_it_is_the_rest(capsys):
    write(
        "mix.wav", noise := np.random.default_rng(0).normal(0, 0.01, (40_000, 2)), subtype="FLOAT"
    )
    assert main([*COMMAND, "--rest", "--rttm", "--clips", "--plot"]) == 0
    assert "found 0 talkers" in capsys.readouterr().out
    assert_allclose(soundfile.read("out/mix_rest.wav")[0], noise[:, 0], atol=1e-7)
    assert manifest() == []
