"""Every feature beside its peer. Each function yields races."""

import subprocess
import sys
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import soundfile
from picard import picard
from sklearn.decomposition import PCA, FastICA
from sklearn.model_selection import GridSearchCV

from sklearn_cbss import STFT, AuxIVA, ConstrainedNcFastICA, NcFastICA, SpectralSeparator, Whitening
from sklearn_cbss.datasets import make_convolutive_mixture, make_noncircular_mixture
from sklearn_cbss.metrics import make_amari_scorer

from . import peers, plain_ica
from .harness import Cost, Race, best_time, cost, cost_between_callbacks, cost_by_difference

RULE_SIZES = [*product([4, 14], [2, 3, 4, 6]), (1, 3), (45, 2), (60, 4), (150, 3), (600, 2)]
MODEL_SIZES = [(4, 2), (4, 6), (14, 3), (14, 4)]


@cache
def audio(seconds, n_channels, n_sources=None):
    return make_convolutive_mixture(
        n_sources or n_channels, n_channels, duration=seconds, random_state=1
    ).data


def spectra(seconds, n_channels):
    return np.ascontiguousarray(STFT().fit_transform(audio(seconds, n_channels)))


def signals(n_samples, n_features, dtype=np.float64):
    rng = np.random.default_rng(1)
    X = rng.laplace(size=(n_samples, n_features)) @ rng.standard_normal((n_features, n_features))
    return X.astype(dtype, copy=False)


def textbook(X, n_iter, **options):
    options = {"source_model": "laplace", "accelerate": False, "align": False, **options}
    return AuxIVA(max_iter=n_iter, tol=0, **options).fit(X)


def iterations():
    def auxiva(X, n_iter, **options):
        return peers.bss.auxiva(X, n_iter=n_iter, **options)

    def ilrma(X, n_iter):
        return peers.bss.ilrma(X, n_iter=n_iter)

    pra, ip = "pyroomacoustics", {"update": "ip"}
    contests = [
        ("IP", pra, ip, auxiva, RULE_SIZES),
        *(
            (rule.upper(), "ssspy", {"update": rule}, partial(peers.ssspy_iva, rule=rule), sizes)
            for rule, sizes in [
                *product(["iss", "ip2", "ipa"], [RULE_SIZES]),
                ("iss2", MODEL_SIZES),
            ]
        ),
        (
            "IP, Gauss",
            pra,
            {**ip, "source_model": "gauss"},
            partial(auxiva, model="gauss"),
            MODEL_SIZES,
        ),
        ("IP, sub-band", pra, {**ip, "source_model": "subband"}, auxiva, MODEL_SIZES),
        ("IP, NMF", f"{pra} ILRMA", {**ip, "source_model": "nmf"}, ilrma, RULE_SIZES),
    ]
    for what, peer, options, run_peer, sizes in contests:
        for seconds, n_channels in sizes:
            X = spectra(seconds, n_channels)
            ours = cost_between_callbacks(partial(textbook, X, **options), 30)
            if pra in peer:
                theirs = cost_by_difference(partial(run_peer, X), 10 if seconds < 60 else 4)
            else:
                theirs = cost_between_callbacks(partial(run_peer, X), 3)
            matched = cost_between_callbacks(partial(textbook, X, precision="double", **options), 8)
            size = f"{seconds} s × {n_channels}"
            yield Race(f"{what}, per iteration", peer, size, ours, theirs, matched)


def default_separator():
    sizes = [
        (1, 2),
        (1, 4),
        (2, 2),
        (3, 3),
        (6, 8),
        (16, 2),
        (16, 4),
        (25, 6),
        (70, 3),
        (600, 2),
        (12, 16, 2),
        (9, 12),
        (10, 2),
        (10, 16),
        (10, 32),
    ]
    for seconds, n_channels, *count in sizes:
        X, k = audio(seconds, n_channels, *count), count[0] if count else n_channels
        size, separator = f"{seconds} s × {n_channels}", SpectralSeparator(AuxIVA(*count))
        double = SpectralSeparator(AuxIVA(*count, precision="double"))
        ours, matched = (cost(partial(each.fit_transform, X)) for each in (separator, double))
        theirs, peer = cost(partial(peers.separate, X, k)), "pyroomacoustics and SciPy"
        yield Race("SpectralSeparator, defaults", peer, size, ours, theirs, matched)
        if seconds not in (3, 16, 70):
            continue
        apply = partial(np.einsum, "fkm,nfm->nfk", separator.components_)
        theirs = cost(partial(peers.through_stft, X, apply))
        for method in ["transform", "inverse_transform"]:
            ours = cost(partial(getattr(separator, method), X))
            yield Race(f"SpectralSeparator.{method}", "SciPy and einsum", size, ours, theirs)
            Z = spectra(seconds, n_channels)
            ours, plain = (
                cost(partial(getattr(separator.separator_, method), Z)),
                cost(partial(apply, Z)),
            )
            yield Race(f"AuxIVA.{method}", "einsum", size, ours, plain)


def stft():
    for seconds, n_channels, n_fft in [
        (1, 2, 512),
        (3, 16, 4096),
        (16, 2, 4096),
        (40, 4, 1024),
        (600, 2, 2048),
    ]:
        X = np.random.default_rng(0).standard_normal((16000 * seconds, n_channels))
        ours, theirs = STFT(n_fft).fit(X), peers.framing(n_fft)
        size, peer = f"{seconds} s × {n_channels}, n_fft {n_fft}", "ShortTimeFFT"
        yield Race(
            "STFT", peer, size, cost(partial(ours.transform, X)), cost(partial(theirs.stft, X.T))
        )
        inverse = cost(partial(ours.inverse_transform, ours.transform(X)))
        yield Race(
            "STFT, inverse", peer, size, inverse, cost(partial(theirs.istft, theirs.stft(X.T)))
        )


def _same_call(what, peer, ours, theirs, method, X):
    ours, theirs = (cost(partial(getattr(estimator, method), X)) for estimator in (ours, theirs))
    return Race(what, peer, f"{len(X):,} × {X.shape[1]}", ours, theirs)


def real_ica():
    large = [(10_000, 2), (12_000, 10), (20_000, 48), (60_000, 5), (100_000, 8), (100_000, 32)]
    large += [(100_000, 64), (40_000, 256), (400_000, 20), (2_000_000, 3), (2_000_000, 24)]
    some = [(5000, 6), (60_000, 24), (500_000, 12)]
    for what, sizes, dtype, options in [
        ("NcFastICA, 10,000 samples and up", large, "d", {}),
        ("NcFastICA, fewer samples", [(250, 2), (800, 5), (4000, 16), (9000, 2)], "d", {}),
        ("NcFastICA, float32", some, "f", {}),
        ("NcFastICA, deflation", some, "d", {"algorithm": "deflation"}),
    ]:
        for size in sizes:
            pair = [make(random_state=0, **options) for make in (NcFastICA, FastICA)]
            yield _same_call(what, "FastICA", *pair, "fit", signals(*size, dtype))
    for n_samples, n_features in [(100, 100), (2000, 2000), (400, 4096), (150, 20_000)]:
        rng = np.random.default_rng(1)
        X = rng.laplace(size=(n_samples, 30)) @ rng.standard_normal((30, n_features))
        X += 0.3 * rng.standard_normal(X.shape)
        pair = [make(min(30, n_samples // 20), random_state=0) for make in (NcFastICA, FastICA)]
        yield _same_call("NcFastICA, square and wide", "FastICA", *pair, "fit", X)
    for size in some:
        X = signals(*size)
        pair = [make(random_state=0).fit(X) for make in (NcFastICA, FastICA)]
        for method in ["transform", "inverse_transform"]:
            yield _same_call(f"NcFastICA.{method}", "FastICA", *pair, method, X)
        yield _same_call("Whitening", "PCA", Whitening(), PCA(whiten=True), "fit_transform", X)
        ours = cost(partial(ConstrainedNcFastICA().fit, X))
        theirs = cost(partial(picard, X.T, ortho=False, extended=True, tol=1e-4, random_state=0))
        yield Race("Likelihood solver, real", "picard", f"{size[0]:,} × {size[1]}", ours, theirs)


def complex_ica():
    for n_samples in [250, 3000, 40_000, 300_000]:
        scene = make_noncircular_mixture(n_samples, random_state=1)
        X, size, steps = scene.data, f"{n_samples:,} × 8", {"max_iter": 20, "tol": 0}
        paper = ConstrainedNcFastICA(references=scene.references, algorithm="parallel", **steps)
        for what, estimator, plain in [
            (
                "ncFastICA, 20 iterations",
                NcFastICA(fun="sqrt", **steps),
                partial(plain_ica.fixed_point, X, 20),
            ),
            (
                "c-ncFastICA, 20 iterations",
                paper,
                partial(plain_ica.fixed_point, X, 20, scene.references),
            ),
            (
                "Likelihood solver, complex",
                ConstrainedNcFastICA(fun="sqrt"),
                partial(plain_ica.likelihood, X),
            ),
        ]:
            fit = partial(estimator.fit, X)
            with patch("sklearn_cbss.ica.base.MANY_SAMPLES", np.inf):
                matched = cost(fit)
            yield Race(what, "plain NumPy", size, cost(fit), cost(plain), matched)


def model_selection():
    X, scorer = signals(200_000, 16), make_amari_scorer(np.eye(16))

    def search(estimator, n_jobs):
        grid = {"fun": ["logcosh", "exp", "cube"], "random_state": [0, 1]}
        search = GridSearchCV(estimator, grid, scoring=scorer, cv=3, n_jobs=n_jobs)
        search.fit(X)  # starts the workers
        return Cost(best_time(lambda: search.fit(X), budget=5))

    ours, what = search(NcFastICA(), 2), "Grid search, n_jobs=2"
    peer = "the same on FastICA"
    yield Race(what, peer, "18 fits", ours, search(FastICA(), 2))
    yield Race(
        "Grid search, n_jobs=1", peer, "18 fits", search(NcFastICA(), 1), search(FastICA(), 1)
    )
    ica = NcFastICA(random_state=0).fit(X)
    plain = cost(lambda: np.linalg.lstsq(X - X.mean(0), ica.transform(X)))
    yield Race(
        "Amari scorer", "transform and lstsq", "200,000 × 16", cost(partial(scorer, ica, X)), plain
    )


def start_to_exit():
    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return Cost(best_time(partial(subprocess.run, command, check=True), budget=3))

    ours = run("-c", "from sklearn_cbss import NcFastICA")
    yield Race(
        "Import, for ICA",
        "FastICA",
        "",
        ours,
        run("-c", "from sklearn.decomposition import FastICA"),
    )
    yield Race("Import", "pyroomacoustics", "", ours, run("-c", "import pyroomacoustics"))
    for seconds, n_channels in [(3, 3), (16, 4), (70, 3)]:
        with TemporaryDirectory() as folder:
            path = Path(folder, "mixture.wav")
            soundfile.write(path, audio(seconds, n_channels), 16000)
            ours = run(
                "-m", "sklearn_cbss", "separate", path, "-qo", folder, "--overwrite", "--linear"
            )
            theirs = run(peers.__file__, path, folder)
        yield Race(
            "The command", "a pyroomacoustics script", f"{seconds} s × {n_channels}", ours, theirs
        )
    with TemporaryDirectory() as folder, TemporaryDirectory() as output:
        paths = [Path(folder, f"{k}.wav") for k in range(20)]
        for path in paths:
            soundfile.write(path, audio(8, 3), 16000)
        ours = run(
            "-m", "sklearn_cbss", "separate", folder, "-qo", output, "--overwrite", "--linear"
        )
        theirs = run(peers.__file__, *paths, output)
    yield Race("The command on a folder", "a pyroomacoustics script", "20 of 8 s × 3", ours, theirs)


RACES = [iterations, default_separator, stft, real_ica, complex_ica, model_selection, start_to_exit]
