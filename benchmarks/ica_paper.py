"""Figures 1 to 8 of the c-ncFastICA paper: ``python -m benchmarks.ica_paper``."""

import warnings
from argparse import ArgumentParser
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from sklearn_cbss import ConstrainedNcFastICA, NcFastICA
from sklearn_cbss.datasets import make_fm_mixture, make_noncircular_mixture
from sklearn_cbss.ica.contrasts import CONTRASTS
from sklearn_cbss.metrics import amari_index, match_sources

from .harness import save_figure, write_table
from .plain_ica import gradient_descent

FUNS = {"G1": "log", "G2": "sqrt", "G3": "cube"}
METHODS = ["ncFastICA", "gradient baseline", "paper's rule", "our default"]
SIMULATIONS = {1: (make_noncircular_mixture, 0.9), 2: (make_fm_mixture, 0.95)}


def trial(seed, simulation, method, fun="sqrt", n_samples=1000, rho=None, noise=0, max_iter=200):
    """The Amari index, and whether the fit converged."""
    warnings.simplefilter("ignore")
    make_scene, papers_rho = SIMULATIONS[simulation]
    scene, rho = make_scene(n_samples, random_state=seed), rho or papers_rho
    error = np.random.default_rng(seed).standard_normal((*scene.references.shape, 2)) @ [1, 1j]
    references, count = scene.references + np.sqrt(noise / 2) * error, scene.sources.shape[1]
    if method == "gradient baseline":
        W = gradient_descent(scene.data, references, count, CONTRASTS[fun](), rho)
        return amari_index(W @ scene.mixing), np.nan
    ica = ConstrainedNcFastICA(count, references=references)
    if method == "paper's rule":
        ica.set_params(algorithm="parallel", fun=fun, rho=rho, max_iter=max_iter)
    elif method == "ncFastICA":
        ica = NcFastICA(count, fun=fun, random_state=seed)
    return amari_index(ica.fit(scene.data).components_ @ scene.mixing), ica.converged_


def average(n_trials, *args, **options):
    run = delayed(partial(trial, **options))
    return np.mean(Parallel(-1)(run(seed, *args) for seed in range(n_trials)), axis=0)


def sweep(ax, n_trials, title, simulation, parameter, values, by_contrast=False):
    lines = [(method, method, "sqrt") for method in METHODS]
    if by_contrast:
        lines = [(f"paper's rule, {name}", METHODS[2], fun) for name, fun in FUNS.items()]
    for index, (label, method, fun) in enumerate(lines):
        means = [average(n_trials, simulation, method, fun, **{parameter: v})[0] for v in values]
        ax.plot(values, means, ".-", label=label, color=f"C{index + 4 * by_contrast}")
    if by_contrast:
        ax.axhline(average(n_trials, simulation, METHODS[3])[0], color="C3", label=METHODS[3])
    ax.set(
        title=title,
        xlabel=parameter.replace("max_iter", "iterations"),
        ylabel="Amari index",
        ylim=0,
    )
    ax.legend(fontsize=8)


def waveforms():
    scene = make_noncircular_mixture(random_state=0)
    ica = ConstrainedNcFastICA(references=scene.references, algorithm="parallel", fun="cube")
    original, outputs = scene.sources[:, [2, 6]], ica.fit_transform(scene.data)
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    titles = ["Figure 1: original", "Figure 2: recovered"]
    for axes, title, signals in zip(
        figure.subplots(2, 4), titles, [original, match_sources(original, outputs[:, :2])]
    ):
        for index, number in enumerate([3, 7]):
            axes[index].plot(signals[:100, index].real, linewidth=0.8)
            axes[index].set(title=f"{title} {number}", xlabel="sample", ylim=(-3, 3))
            axes[2 + index].hist(signals[:, index].real, np.linspace(-3.5, 3.5, 30))
            axes[2 + index].set(title=f"{title} {number}", xlabel="real part")
    save_figure(figure, "ica_paper_sources")


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    n = parser.parse_args().trials
    warnings.simplefilter("ignore")
    waveforms()
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    axes, sizes, rhos = (
        figure.subplots(2, 3).flat,
        [250, 500, 750, 1000],
        [0.5, 0.7, 0.8, 0.9, 0.95, 0.99],
    )
    sweep(axes[0], n, "Figure 3: simulation 1", 1, "n_samples", sizes)
    sweep(axes[1], n, "Figure 4: simulation 1", 1, "max_iter", [1, 2, 4, 7, 10, 15, 20, 30], True)
    sweep(axes[2], n, "Figure 5: simulation 1", 1, "rho", rhos, True)
    sweep(axes[3], n, "Figure 6: simulation 2", 2, "n_samples", sizes)
    sweep(axes[4], n, "Figure 7: simulation 2", 2, "rho", rhos, True)
    sweep(axes[5], n, "Figure 8: simulation 2", 2, "noise", [0, 0.001, 0.01, 0.1])
    axes[5].set_xscale("symlog", linthresh=0.001)
    axes[5].set(xlabel="variance of the noise in the reference", xlim=(-1e-4, 0.12))
    save_figure(figure, "ica_paper")
    rows = []
    for method in METHODS:
        (first, converged), noisy = average(n, 1, method), average(n, 1, method, noise=0.1)[0]
        share = "" if np.isnan(converged) else f"{converged:.0%}"
        rows.append(
            [method, f"{first:.3f}", share, f"{noisy:.3f}", f"{average(n, 2, method)[0]:.3f}"]
        )
    header = ["Method", "Simulation 1", "Converged", "With noisy references", "Simulation 2"]
    write_table("ica_paper", header, rows)


if __name__ == "__main__":
    main()
