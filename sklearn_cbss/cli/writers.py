"""Writing result files, each with a mark by which the command knows it again."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import av
import numpy as np

from .._arrays import Array

#: Both WAV and PNG files have their metadata within this many bytes of their start.
HEADER_BYTES = 2048


def mark(path: Path) -> str:
    """The comment in each file that we write. It holds the name, so a renamed copy is not ours."""
    return f"sklearn-cbss wrote {path.name!a}"


def is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        if path.suffix == ".rttm":  # many readers take no comments, so its labels are its mark
            return all(b" %s_source" % _rttm_name(path) in line for line in file)
        return mark(path).encode() in file.read(HEADER_BYTES)


def write_wav_files(blocks: Iterable[list[Array]], paths: list[Path], rate: int) -> None:
    """Write each block's arrays ``(n_samples, n_channels)`` to a file each, without clipping."""
    options = {"rf64": "auto", "fflags": "+bitexact"}
    with ExitStack() as stack:
        files: list[Any] = [
            stack.enter_context(av.open(f"file:{path}", "w", "wav", container_options=options))
            for path in paths
        ]
        for block in blocks:
            for file, path, samples in zip(files, paths, block):
                if not file.streams:
                    file.metadata["comment"] = mark(path)
                    file.add_stream("pcm_f32le", rate, layout=f"{samples.shape[1]}c")
                interleaved = np.ascontiguousarray(samples, np.float32).reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(
                    interleaved, "flt", file.streams[0].codec_context.layout.name
                )
                frame.sample_rate = rate
                file.mux(file.streams[0].encode(frame))


def write_rttm(turns: Iterable[tuple[int, int, int]], path: Path, rate: int) -> Path:
    """From each turn's first sample, the sample after its last, and its talker."""
    name = _rttm_name(path)
    line = b"SPEAKER %s 1 %.3f %.3f <NA> <NA> %s_source%d <NA> <NA>\n"
    path.write_bytes(
        b"".join(
            line % (name, start / rate, (stop - start) / rate, name, talker + 1)
            for start, stop, talker in turns
        )
    )
    return path


def _rttm_name(path: Path) -> bytes:
    return os.fsencode("_".join(path.stem.split()))  # blanks separate the fields
