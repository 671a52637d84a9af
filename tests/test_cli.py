import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose
from scipy.signal import resample_poly

from sklearn_cbss.cli import audio, main
from sklearn_cbss.metrics import si_sdr

from .scenes import room

SCENE = room(duration=8, rt60=0.15)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(name="mix.wav", data=SCENE.data, rate=8000, **options):
    soundfile.write(name, data, rate, **options)
    return str(name)


def sources_in(folder, name="mix"):
    files = sorted(folder.glob(f"{name}_source?.wav"))
    return np.column_stack([soundfile.read(file)[0] for file in files])


def test_demo_writes_files_and_prints_the_gain(tmp_path, capsys):
    assert main(["demo"]) == main(["demo"]) == 0
    assert float(re.search(r"gain of (\S+) dB", capsys.readouterr().out)[1]) > 12
    assert sources_in(tmp_path / "sklearn-cbss-demo-2", "mixture").shape == (160_000, 3)
    assert main(["demo", "-o", "sklearn-cbss-demo"]) == 1


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [
        ("mix.wav", 8000, "PCM_16"),
        ("mix.WAV", 44100, "PCM_24"),
        ("réunion [1] a.b.wav", 16000, "PCM_32"),
        ("mix.wav", 96000, "FLOAT"),
        ("mix.FLAC", 48000, "PCM_16"),
        ("mix.ogg", 16000, "VORBIS"),
        ("mix.mp3", 32000, "MPEG_LAYER_III"),
    ],
)
def test_every_format_and_rate_separates_alike(name, rate, subtype, tmp_path):
    data, sources = (resample_poly(s, rate, 8000) for s in (SCENE.data, SCENE.sources))
    lossy = {"compression_level": 0} if name[-3:] in ("ogg", "mp3") else {}
    assert main(["separate", record(name, data, rate, subtype=subtype, **lossy), "-o", "out"]) == 0
    files = [tmp_path / "out" / f"{name.rpartition('.')[0]}_source{k}.wav" for k in (1, 2)]
    assert soundfile.info(files[0]).samplerate == rate
    assert si_sdr(sources, np.column_stack([soundfile.read(file)[0] for file in files])) > 15


def test_blocks_join_up_and_nothing_clips(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "BLOCK_VALUES", 20_000)
    main(["separate", record(data=20 * SCENE.data, subtype="FLOAT"), "-o", "out"])
    assert_allclose(sources_in(tmp_path / "out").sum(1), 20 * SCENE.data[:, 0], atol=1e-4)


def test_options_and_overwriting(tmp_path, capsys):
    command = ["separate", record(), "-o", "out"]
    assert main([*command, "--plot", "--update", "iss", "--source-model", "nmf"]) == 0
    assert (tmp_path / "out/mix_sources.png").read_bytes().startswith(b"\x89PNG")
    first = sources_in(tmp_path / "out")
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert_allclose(sources_in(tmp_path / "out"), first)
    assert main([*command, "--overwrite", "--sources", "1"]) == 0
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["mix_source1.wav"]


def test_a_dead_channel_gives_one_warning(tmp_path, capsys):
    assert main(["separate", record(data=np.insert(SCENE.data, 0, 0, 1)), "-o", "out"]) == 0
    assert re.fullmatch(r"warning: mix.wav: .*\[0\] are dead.*\n", capsys.readouterr().err)
    assert si_sdr(SCENE.sources, sources_in(tmp_path / "out")) > 15


def cut(name, share):
    with open(record(name), "r+b") as file:  # noqa: PTH123
        file.truncate(int(share * len(file.read())))
    return name


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: "missing.wav", "no such file"),
        (lambda: cut("mix.wav", 0), "empty"),
        (lambda: record(data=np.zeros((0, 2))), "empty"),
        (lambda: cut("mix.wav", 0.5), "truncated"),
        (lambda: cut("mix.flac", 0.5), "truncated"),
        (lambda: cut("mix.ogg", 0.5), "truncated"),
        (lambda: cut("mix.mp3", 0.5), "truncated"),
        (lambda: __file__, "not recognised"),
        (lambda: record(data=SCENE.data[:, 0]), "mono"),
        (lambda: record(data=SCENE.data[:, [0, 0]]), "identical"),
        (lambda: record("mix.mp3", SCENE.data[:, [0, 0]]), "identical"),
        (lambda: record(data=0 * SCENE.data), "no signal"),
        (lambda: record(data=SCENE.data[:1000]), "too short"),
        (lambda: record(data=np.insert(SCENE.data, 9, np.nan, 0), subtype="FLOAT"), "NaN"),
    ],
)
def test_a_bad_file_gives_one_line_and_no_output(make, cause, tmp_path, capfd):
    assert main(["separate", make(), "-o", "out"]) == 1
    assert re.fullmatch(rf"error: [^\n]*{cause}[^\n]*\n", capfd.readouterr().err)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_batch_outlives_a_bad_file_and_keeps_equal_names_apart(jobs, tmp_path, capsys):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    recordings = [record("a/mix.wav"), "missing.wav", record("b/mix.wav")]
    assert main(["separate", *recordings, "-o", "out", "--jobs", jobs]) == 1
    assert capsys.readouterr().err.count("error:") == 1
    for name in ["a_mix_wav", "b_mix_wav"]:
        assert si_sdr(SCENE.sources, sources_in(tmp_path / "out", name)) > 15


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_an_interrupted_run_leaves_nothing(tmp_path):
    record(data=np.tile(SCENE.data, (400, 1)))
    command = [sys.executable, "-m", "sklearn_cbss", "separate", "mix.wav", "-o", "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(tmp_path.glob("out/.*/*.wav")):
            time.sleep(0.005)
        process.send_signal(signal.SIGTERM)
        assert "interrupted" in process.communicate()[1]
    assert process.returncode == 130
    assert not (tmp_path / "out").exists()
