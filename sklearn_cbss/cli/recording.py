"""Separating one recording into a folder of its own."""

import errno
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from .._arrays import Array
from .._progress import collected_warnings
from ..compose import SpectralSeparator
from ..compose.frames import frame_length
from ..io import AudioReader
from ..iva import AuxIVA
from ..plot import SourcesDisplay
from ..preprocessing import STFT
from .inputs import Recording
from .results import mark, write_wav_files

PLOTTED_SECONDS = 30


class Outcome(NamedTuple):
    files: Sequence[Path] = ()
    warnings: Sequence[str] = ()
    error: str | None = None


def describe(error: BaseException) -> str:
    """One line that names the cause."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "the disk is full. Free some space, or choose another folder."
    if isinstance(error, MemoryError):
        return "there is not enough memory. Lower --jobs or --frame."
    is_expected = isinstance(error, ValueError | OSError | ImportError)
    return " ".join(str(error).split() if is_expected else repr(error).split())


def separate_recording(
    recording: Recording, folder: Path, options: Namespace, show_progress: bool
) -> Outcome:
    """Whatever goes wrong with one recording is its own outcome, and leaves the others alone."""
    try:
        with collected_warnings() as warnings:
            return Outcome(_separate(recording, folder, options, show_progress), warnings)
    except Exception as error:
        return Outcome(error=describe(error))


def _separate(
    recording: Recording, folder: Path, options: Namespace, show_progress: bool
) -> list[Path]:
    reader, name = AudioReader(recording.source), recording.name
    rate = reader.sample_rate
    if reader.n_channels < 2:
        raise ValueError(
            "the file is mono, and separation needs at least two microphones. If each has a file "
            "of its own, give them all and pass --merge."
        )
    if (options.sources or 0) > reader.n_channels:
        raise ValueError(
            f"{reader.n_channels} channels cannot be separated into {options.sources} sources. "
            "Lower --sources, or record with more microphones."
        )
    bar = tqdm(
        total=2 * reader.estimated_seconds * rate or None,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
        delay=0.5,
        leave=False,
        disable=not show_progress,
    )

    def blocks(stage: str, next_stage: str) -> Iterator[Array]:
        bar.set_description(f"{name}: {stage}", refresh=False)
        for block in reader:
            yield block
            bar.total = bar.total and max(bar.total, bar.n + len(block))  # a header can be wrong
            bar.update(len(block))
        bar.set_description(f"{name}: {next_stage}", refresh=bar.format_dict["elapsed"] > 0.5)

    with bar:
        separator = _make_separator(rate, options)
        separator.set_params(separator__callback=lambda *_: bar.update(0))
        separator.fit_blocks(blocks("reading", "separating"))
        count = separator.components_.shape[1]
        paths = [folder / f"{name}_source{k}.wav" for k in range(1, count + 1)]
        folder.mkdir(exist_ok=True)
        sources = separator.transform_blocks(blocks("writing", "done"))
        write_wav_files((np.hsplit(block, count) for block in sources), paths, rate)
    if options.plot:
        paths.append(_plot(paths, rate, folder / f"{name}_sources.png"))
    return paths


def _make_separator(rate: int, options: Namespace) -> SpectralSeparator:
    iva = AuxIVA(
        options.sources,
        update=options.update,
        source_model=options.source_model,
        reference_channel="auto"
        if options.reference_channel is None
        else options.reference_channel,
        max_iter=options.max_iter,
    )
    return SpectralSeparator(iva, stft=STFT(frame_length(rate, options.frame)))


def _plot(sources: list[Path], rate: int, path: Path) -> Path:
    from matplotlib.figure import Figure  # not pyplot, so that no screen is needed

    signals = next(iter(AudioReader(sources, block_size=PLOTTED_SECONDS * rate)))
    figure = Figure(figsize=(9, 1 + 1.6 * len(sources)), layout="constrained")
    names = [f"source {k}" for k in range(1, len(sources) + 1)]
    display = SourcesDisplay(signals, sample_rate=rate, names=names)
    display.plot(figure.subplots(len(sources), sharex=True), kind="spectrogram")
    figure.savefig(path, metadata={"Comment": mark(path)})
    return path
