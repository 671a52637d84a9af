"""A GPU beside the processor: ``SCIPY_ARRAY_API=1 python -m benchmarks.device``."""

from argparse import ArgumentParser
from collections import Counter
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from sklearn import config_context
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits
from torch.utils._python_dispatch import TorchDispatchMode  # where PyTorch documents it

from sklearn_cbss import STFT, AuxIVA, NcFastICA
from sklearn_cbss.datasets import make_convolutive_mixture

from .harness import best_time


def run(estimator, X):
    return float(abs(estimator.fit_transform(X)).max())  # reading a value waits for the device


class _Counter(TorchDispatchMode):
    """Counts the operations that do work, and those that would cross to or from a device."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.__name__.partition(".")[0]
        self.counts["calls"] += not operation.is_view
        self.counts["waits"] += name in ("_local_scalar_dense", "nonzero", "detach", "_linalg_eigh")
        self.counts["uploads"] += name == "lift_fresh" and args[0].ndim > 0
        return operation(*args, **kwargs or {})


def traffic(spectra, rule):
    """What one iteration asks of a device; the least of several, as some take a step back."""
    marks = []
    iva = AuxIVA(update=rule, max_iter=6, tol=0, callback=lambda *_: marks.append(+counter.counts))
    with _Counter() as counter, config_context(array_api_dispatch=True):
        iva.fit(spectra)
    steps = [later - earlier for earlier, later in pairwise(marks)]
    return {name: min(step[name] for step in steps) for name in ("calls", "waits", "uploads")}


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divide the lengths by this")
    options = parser.parse_args()
    spectra = STFT().fit_transform(make_convolutive_mixture(4, random_state=0).data)
    for rule in ["auto", "ipa"]:
        print(
            f"An iteration of {rule}:", traffic(torch.asarray(spectra, device=options.device), rule)
        )
    rng = np.random.default_rng(0)
    audio = make_convolutive_mixture(8, duration=300 / options.shrink, random_state=0).data
    signals = rng.laplace(size=(1_000_000 // options.shrink, 256)) @ rng.standard_normal((256, 256))
    for estimator, X in [
        (make_pipeline(STFT(), AuxIVA()), audio),
        (NcFastICA(random_state=0), signals),
    ]:
        X = X.astype(np.float32)
        with threadpool_limits(2):
            host = best_time(partial(run, estimator, X))
        with config_context(array_api_dispatch=True):
            device = best_time(partial(run, estimator, torch.asarray(X, device=options.device)))
        print(f"{X.shape}: 2 cores {host:.2f} s, device {device:.2f} s, {host / device:.1f}×")


if __name__ == "__main__":
    main()
