"""Reading and writing audio files in blocks, and publishing results all at once."""

import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile

from .._arrays import Array

BLOCK_VALUES = 2**21
#: A WAV file cannot hold more samples of four bytes.
MAX_WAV_SAMPLES = 2**30 - 1024
#: libsndfile reads what is left of a file that was cut short, and tells only its log.
_SHORT_CHUNK = re.compile(r"(?:data|SSND) *: (\d+) \(should be (\d+)\)")
_MISSING_END = re.compile(r"lacks an end-of-stream|ended unexpectedly|Junk after the last page")
#: Recorders that write to a pipe leave a size at least this large in the header.
_PLACEHOLDER_SIZE = 2**31 - 2**24
_stderr_lock = threading.Lock()


def open_recording(path: Path) -> soundfile.SoundFile:
    """Open a file that has several channels and is complete."""
    if not path.is_file():
        raise ValueError("there is no such file. Check the path.")
    if path.stat().st_size == 0:
        raise ValueError("the file is empty. Copy or export it again.")
    with _decoder_silenced():
        file = soundfile.SoundFile(path)
    sizes = [(int(told), int(found)) for told, found in _SHORT_CHUNK.findall(file.extra_info)]
    if file.channels < 2:
        problem = "the file is mono, and separation needs at least two microphones."
    elif any(found < told < _PLACEHOLDER_SIZE for told, found in sizes) or _MISSING_END.search(
        file.extra_info
    ):
        problem = "the file is truncated. Copy or export it again."
    elif file.frames == 0:
        problem = "the file is empty: it has a header but no sound."
    else:
        return file
    file.close()
    raise ValueError(problem)


@contextmanager
def _decoder_silenced() -> Iterator[None]:
    """The MP3 decoder prints its own complaints about a header, past Python's stderr."""
    with _stderr_lock, Path(os.devnull).open("w") as sink:
        original = os.dup(2)
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)


def read_blocks(path: Path) -> Iterator[Array]:
    with open_recording(path) as file:
        n_read = 0
        try:
            while len(block := file.read(BLOCK_VALUES // file.channels, dtype="float32")):
                n_read += len(block)
                yield block
        except soundfile.LibsndfileError as error:
            raise ValueError(f"the file is truncated or damaged. {error}") from error
        # The length of an MP3 file can be an estimate.
        if n_read < 0.99 * file.frames:
            raise ValueError("the file is truncated. Copy or export it again.")


def write_sources(blocks: Iterable[Array], paths: list[Path], rate: int, n_samples: int) -> None:
    """Write each column to its own file, in floating point so that nothing clips."""
    container = "WAV" if n_samples <= MAX_WAV_SAMPLES else "RF64"
    with ExitStack() as stack:
        files = [
            stack.enter_context(soundfile.SoundFile(path, "w", rate, 1, "FLOAT", format=container))
            for path in paths
        ]
        for block in blocks:
            for file, source in zip(files, block.T):
                file.write(source)


@contextmanager
def staging_area(folder: Path) -> Iterator[Path]:
    """A hidden place in `folder` for unfinished files, which is gone afterwards."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(prefix=".unfinished-", dir=folder.resolve()) as staging:
            yield Path(staging)
    finally:
        if is_new:
            with suppress(OSError):  # it holds results
                folder.rmdir()


def publish(staged: list[Path], folder: Path) -> list[Path]:
    return [path.replace(folder / path.name) for path in staged]
