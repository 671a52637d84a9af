"""Result files: written out of sight, marked as ours, and published all at once."""

import errno
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import av
import numpy as np

from .._arrays import Array

LOCK_NAME, LOCK_SECONDS = ".sklearn-cbss-lock", 10
#: Both WAV and PNG files have their metadata within this many bytes of their start.
HEADER_BYTES = 2048
_RESULT_NAME = re.compile(r"(.*)(?:_source\d+\.wav|_sources\.png|\.rttm)", re.DOTALL)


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


def recording_of(path: Path) -> str | None:
    """The name of the recording that a file would be a result of, in one case for all systems."""
    match = _RESULT_NAME.fullmatch(path.name)
    return match[1].casefold() if match else None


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
                frame = av.AudioFrame.from_ndarray(interleaved, "flt", file.streams[0].layout.name)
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


class ResultFolder:
    """The output folder as it was when the command began, and what may change in it."""

    def __init__(self, path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
        self.path, self.overwrite = path, overwrite
        self._inputs = {_identity(file)[:2] for file in inputs if file.exists()}
        self._at_start = {file: _identity(file) for file in self._files() if file.is_file()}

    def _files(self) -> list[Path]:
        return list(self.path.iterdir()) if self.path.is_dir() else []

    def earlier_results(self, name: str) -> list[Path]:
        """Those of a recording that are not inputs; or an error if they may not be replaced."""
        key = name.casefold()
        ours = [
            file
            for file in self._files()
            if recording_of(file) == key and is_ours(file) and not self._is_input(file)
        ]
        self.check_replaceable(sorted(ours))
        return ours

    def check_replaceable(self, files: list[Path]) -> None:
        for file in filter(os.path.lexists, files):
            if file.exists() and self._is_input(file):
                problem = "is an input, and would be replaced. Choose another folder."
            elif not is_ours(file):
                problem = "exists, and is not this command's. Move it, or choose another folder."
            elif self._at_start.get(file) != _identity(file):
                problem = "has just been written by another run. Choose another folder."
            elif not self.overwrite:
                problem = "exists. Pass --overwrite, or choose another folder."
            else:
                continue
            raise ValueError(f"{file} {problem}")

    def _is_input(self, file: Path) -> bool:
        return _identity(file)[:2] in self._inputs

    def publish(self, staged: list[Path], name: str) -> list[Path]:
        """Move a recording's whole results into the folder, in place of its earlier ones."""
        targets = [self.path / file.name for file in staged]
        with self._lock():
            earlier = self.earlier_results(name)
            self.check_replaceable(targets)
            for stale in set(earlier) - set(targets):
                stale.unlink()
            return [file.replace(target) for file, target in zip(staged, targets)]

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """Making a folder is atomic on every file system, unlike linking or locking a file."""
        lock, deadline = self.path / LOCK_NAME, time.monotonic() + LOCK_SECONDS
        while True:
            with suppress(FileExistsError):
                lock.mkdir()
                break
            if time.monotonic() > deadline:
                raise ValueError(f"another run holds {lock}. If none is running, delete it.")
            time.sleep(0.02)
        try:
            yield
        finally:
            lock.rmdir()

    @contextmanager
    def staging_area(self) -> Iterator[Path]:
        """A hidden place for unfinished files. It is gone afterwards, as is a new, empty folder."""
        folder = self.path.resolve()
        if folder.exists() and not folder.is_dir():
            raise NotADirectoryError(errno.ENOTDIR, "The output must be a folder", str(self.path))
        new = [path for path in (folder, *folder.parents) if not path.exists()]
        # Not a temporary folder, whose private permissions the results would inherit on Windows.
        staging = folder / f".unfinished-{uuid.uuid4().hex[:8]}"
        try:
            staging.mkdir(parents=True)
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            with suppress(OSError):  # it holds results
                for path in new:
                    path.rmdir()


def _identity(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
