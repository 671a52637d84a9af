"""Which outputs are the sources, when spare microphones give more outputs than that.

A spare output holds noise, another source, or echo that is longer than a frame. The echo goes back
to the sources that made it. Powers are ``(n_bands, n_outputs, n_frames)``. Sound is summed as
amplitudes over bands and frames, as hearing does, so that a narrow band cannot outweigh a voice.
"""

import numpy as np

from .._arrays import Array

#: An output's sound is its own where it is this many times what others' echo and noise explain.
DOMINANCE = 4.0
#: A spare output is a source of its own if that is so for this share of its sound.
OWN_SOUND = 0.25
#: Steady noise is estimated as this multiple of the power in the quietest tenth of the frames.
NOISE_FACTOR = 1.5
#: Bands are pooled in groups of this many, so that a harmonic's echo counts as the harmonic's.
GROUP_SIZE = 4


def choose_sources(power: Array, n_sources: int) -> Array:
    """The outputs with the most sound of their own, which loud rumble and echo do not have."""
    power = _grouped(power)
    noise = np.quantile(power, 0.3, axis=2, keepdims=True)
    chosen: list[int] = []
    amplitudes = np.sqrt(power)
    total = amplitudes.sum((0, 2))
    for _ in range(n_sources):
        echo = _echo(power, power[:, chosen].sum(1, keepdims=True)) if chosen else 0
        own = (amplitudes * (power > DOMINANCE * np.maximum(noise, echo))).sum((0, 2)) / total
        scores = total * (own**2 + 1e-3)  # among mere noises, the loudest
        scores[chosen] = -1
        chosen.append(scores.argmax())
    return np.array(chosen)


def echo_returns(power: Array, n_sources: int) -> Array:
    """How much of each output goes to each of the first: ``(n_bands, n_sources, n_outputs)``."""
    n_outputs, grouped = power.shape[1], _grouped(power)
    is_source = np.arange(n_outputs) < n_sources
    for index in range(n_sources, n_outputs):
        spare = grouped[:, [index]]
        is_own = spare > DOMINANCE * _echo(spare, grouped[:, is_source].sum(1, keepdims=True))
        is_source[index] = np.sqrt(spare[is_own]).sum() > OWN_SOUND * np.sqrt(spare).sum()
    masks = power[:, :n_sources] / power[:, is_source].sum(1, keepdims=True)
    noise = NOISE_FACTOR * np.quantile(power, 0.1, axis=2) / power.mean(2)
    echo = np.clip(1 - noise, 0, 1) * ~is_source
    return masks @ power.mT * (echo / power.sum(2))[:, None] + np.eye(n_sources, n_outputs)


def _grouped(power: Array) -> Array:
    return np.add.reduceat(power, np.arange(0, len(power), GROUP_SIZE))


def _echo(outputs: Array, sources: Array) -> Array:
    """The power that outputs would have if they only followed the sources' recent activity."""
    recent = sources + np.roll(sources, 1, axis=2) + np.roll(sources, 2, axis=2)
    return recent * (outputs.sum(2) / recent.sum(2))[..., None]
