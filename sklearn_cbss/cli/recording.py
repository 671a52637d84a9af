"""Separating one audio file."""

import glob
import warnings
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.fft
import soundfile
from tqdm import tqdm

from .._arrays import Array
from ..compose import SpectralSeparator
from ..iva import AuxIVA
from ..plot import SourcesDisplay
from ..preprocessing import STFT
from .audio import open_recording, publish, read_blocks, write_sources

#: What bad input or a full disk raises; anything else is a bug, and shows its traceback.
USER_ERRORS = (ValueError, OSError, ImportError, MemoryError, soundfile.SoundFileError)
PLOTTED_SECONDS = 30


class Outcome(NamedTuple):
    written: list[str]
    warnings: list[str]
    error: str | None = None


def one_line(message: object) -> str:
    return " ".join(str(message).split())


def separate_file(
    path: Path, name: str, staging: Path, options: Namespace, show_progress: bool
) -> Outcome:
    """Separate into `staging`, and move the results to the folder above once all are whole."""
    with warnings.catch_warnings(record=True) as caught:
        try:
            earlier = _earlier_results(staging.parent, name)
            if earlier and not options.overwrite:
                raise ValueError(
                    f"{earlier[0]} exists. Pass --overwrite, or choose another folder."
                )
            staged = _separate(path, staging, name, options, show_progress)
            written = publish(staged, staging.parent)
            for stale in set(earlier) - set(written):
                stale.unlink()
        except USER_ERRORS as error:
            for unfinished in _earlier_results(staging, name):
                unfinished.unlink()
            return Outcome([], [], one_line(error))
    return Outcome([file.name for file in written], [one_line(w.message) for w in caught])


def _earlier_results(folder: Path, name: str) -> list[Path]:
    endings = ["[0-9].wav", "[0-9][0-9].wav", "[0-9][0-9][0-9].wav", "s.png"]
    return sorted(
        path for end in endings for path in folder.glob(f"{glob.escape(name)}_source{end}")
    )


def _separate(
    path: Path, folder: Path, name: str, options: Namespace, show_progress: bool
) -> list[Path]:
    with open_recording(path) as file:
        rate, n_samples, n_channels = file.samplerate, file.frames, file.channels
    if (options.sources or 0) > n_channels:
        raise ValueError(
            f"{n_channels} channels cannot be separated into {options.sources} sources. "
            "Lower --sources, or record with more microphones."
        )
    bar = tqdm(
        total=2 * n_samples,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
        delay=0.5,
        leave=False,
        disable=not show_progress,
    )

    def blocks(stage: str, next_stage: str) -> Iterator[Array]:
        bar.set_description(f"{path.name}: {stage}", refresh=False)
        for block in read_blocks(path):
            yield block
            bar.update(len(block))
        bar.set_description(f"{path.name}: {next_stage}", refresh=bar.format_dict["elapsed"] > 0.5)

    with bar:
        separator = _make_separator(rate, options)
        separator.set_params(separator__callback=lambda *_: bar.update(0))
        separator.fit_blocks(blocks("reading", "separating"))
        count = separator.components_.shape[1]
        paths = [folder / f"{name}_source{k}.wav" for k in range(1, count + 1)]
        write_sources(separator.transform_blocks(blocks("writing", "done")), paths, rate, n_samples)
    if options.plot:
        paths.append(_plot(paths, rate, folder / f"{name}_sources.png"))
    return paths


def _make_separator(rate: int, options: Namespace) -> SpectralSeparator:
    hop = scipy.fft.next_fast_len(max(1, round(options.frame * rate / 4)), real=True)
    iva = AuxIVA(
        options.sources,
        update=options.update,
        source_model=options.source_model,
        reference_channel="auto"
        if options.reference_channel is None
        else options.reference_channel,
        max_iter=options.max_iter,
    )
    return SpectralSeparator(iva, stft=STFT(4 * hop))


def _plot(sources: list[Path], rate: int, path: Path) -> Path:
    from matplotlib.figure import Figure  # not pyplot, so that no screen is needed

    signals = np.column_stack([soundfile.read(file, PLOTTED_SECONDS * rate)[0] for file in sources])
    figure = Figure(figsize=(9, 1 + 1.6 * len(sources)), layout="constrained")
    names = [f"source {k}" for k in range(1, len(sources) + 1)]
    display = SourcesDisplay(signals, sample_rate=rate, names=names)
    display.plot(figure.subplots(len(sources), sharex=True), kind="spectrogram")
    figure.savefig(path)
    return path
