"""The ``demo`` and ``separate`` commands."""

import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from time import perf_counter

import soundfile
from joblib import Parallel, delayed, parallel_config
from tqdm import tqdm

from ..compose import SpectralSeparator
from ..datasets import make_convolutive_mixture
from ..metrics import si_sdr
from .audio import publish, staging_area, write_sources
from .recording import separate_file


def demo(options: Namespace) -> int:
    numbered = (Path("sklearn-cbss-demo" + (f"-{n}" if n > 1 else "")) for n in count(1))
    folder = options.output or next(path for path in numbered if not path.exists())
    names = ["mixture.wav", *(f"mixture_source{k}.wav" for k in (1, 2, 3))]
    if not options.overwrite and any((folder / name).exists() for name in names):
        raise ValueError(f"{folder} holds earlier results. Pass --overwrite, or choose another.")

    scene = make_convolutive_mixture(3, random_state=0)
    mixture, rate = scene.data, scene.sample_rate
    started = perf_counter()
    talkers = SpectralSeparator().fit_transform(mixture)
    elapsed = perf_counter() - started
    with staging_area(folder) as staging:
        paths = [staging / name for name in names]
        soundfile.write(paths[0], mixture, rate, "FLOAT")
        write_sources([talkers], paths[1:], rate, len(talkers))
        publish(paths, folder)

    before, after = si_sdr(scene.sources, mixture[:, 0]), si_sdr(scene.sources, talkers)
    print(f"Separated {len(mixture) / rate:.0f} s of three synthetic talkers in {elapsed:.2f} s.")
    print(f"SI-SDR went from {before:.1f} dB to {after:.1f} dB: a gain of {after - before:.1f} dB.")
    print(f"Wrote {', '.join(names)} to {folder}")
    return 0


def separate(options: Namespace) -> int:
    if options.plot and not find_spec("matplotlib"):
        raise ImportError("--plot needs matplotlib: pip install matplotlib")
    names = _result_names(options.recordings)
    is_batch = len(names) > 1
    is_local = options.scheduler is None and (options.jobs in (None, 1) or not is_batch)
    status = 0
    with _backend(options.scheduler), staging_area(options.output) as staging:
        n_jobs = 1 if is_local else options.jobs or -1
        outcomes = Parallel(n_jobs, return_as="generator", batch_size=1)(
            delayed(separate_file)(
                path.absolute(), name, staging, options, is_local and not options.quiet
            )
            for path, name in names.items()
        )
        hidden = True if options.quiet or not is_batch else None  # None: only on a terminal
        progress = tqdm(outcomes, total=len(names), unit="file", leave=False, disable=hidden)
        for outcome, path in zip(progress, names):
            for warning in outcome.warnings:
                tqdm.write(f"warning: {path}: {warning}", sys.stderr)
            if outcome.error is not None:
                tqdm.write(f"error: {path}: {outcome.error}", sys.stderr)
                status = 1
            for name in [] if options.quiet else outcome.written:
                tqdm.write(str(options.output / name))
    return status


def _result_names(recordings: list[Path]) -> dict[Path, str]:
    """Each file's stem; where stems clash, with the folders and suffix that tell them apart."""
    paths = {Path(os.path.normpath(path.absolute())): path for path in recordings}
    root = os.path.commonpath([path.parent for path in paths])
    stems = Counter(path.stem.casefold() for path in paths)
    names = {
        given: path.stem
        if stems[path.stem.casefold()] == 1
        else "_".join(path.relative_to(root).parts).replace(".", "_")
        for path, given in paths.items()
    }
    if len(set(names.values())) < len(names):
        raise ValueError("Two recordings would give results of the same name. Rename one.")
    return names


@contextmanager
def _backend(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    if not find_spec("distributed"):
        raise ImportError('--scheduler needs Dask: pip install "dask[distributed]"')
    from distributed import Client

    with Client(scheduler, timeout=10), parallel_config(backend="dask"):
        yield
