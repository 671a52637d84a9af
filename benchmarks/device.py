"""A GPU beside the processor: ``SCIPY_ARRAY_API=1 python -m benchmarks.device``."""

from argparse import ArgumentParser
from functools import partial

import numpy as np
import torch
from sklearn import config_context
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from sklearn_cbss import STFT, AuxIVA, NcFastICA
from sklearn_cbss.datasets import make_convolutive_mixture

from .harness import best_time


def run(estimator, X):
    return float(abs(estimator.fit_transform(X)).max())  # reading a value waits for the device


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divide the lengths by this")
    options = parser.parse_args()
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
