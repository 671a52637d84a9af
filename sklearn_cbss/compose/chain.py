"""The stages that separate talkers who sit still: a fixed filter, then a spatial mixture.

The fixed filter has long frames, which cover the echo. The mixture has shorter ones, in which
talkers seldom share a cell. With more talkers than microphones, the mixture works alone.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags

from .._arrays import Array, namespace
from .._matching import best_matches
from .._parallel import memory_budget
from .._tags import StageTags, context_of
from ..dereverberation.estimator import MAX_PREDICTORS, WPE
from ..iva.separation import n_separated
from ..masking.estimator import N_SPARE, SpatialMixture
from ..preprocessing import STFT
from ..preprocessing.framing import frame_length
from ..spatial.onsets import steering_phases
from ..spatial.steering import spectral_resemblance
from ..spatial.talkers import Talkers
from .excerpt import Excerpt
from .frames import margin_of
from .spectral import SpectralSeparator

#: Frames are as long as these seconds allow, while there are enough of them end to end: for the
#: fixed filter so many for each channel that it separates and for two more, and for the mixture.
FRAMES_PER_CHANNEL, LINEAR_SECONDS = 6, (0.2, 0.512)
MIXTURE_FRAMES, MIXTURE_SECONDS = 50, (0.128, 0.192)
#: The fewest and the most frames that a stage may be limited to.
N_FRAMES = 384, 1024
#: A chain is fitted on at least this much, even if somebody moves meanwhile.
MIN_FIT_SECONDS = 6.0
#: Dereverberation has as many taps as there are frames for, up to a quarter of a second.
WPE_SECONDS, MAX_TAPS, FRAMES_PER_COEFFICIENT = 0.064, 16, 12
#: The nearest frame that shares no sample with the one it predicts; 2 dB better than the next.
WPE_DELAY = 4


class Recipe(NamedTuple):
    rate: float
    separator: Any  # an unfitted AuxIVA
    frame_seconds: float | None
    reference_channel: int | str
    dereverberate: bool


class Chain(NamedTuple):
    talkers: Talkers  # with delays in seconds
    stages: list[SpectralSeparator]
    mixer: SpectralSeparator  # the stage that takes microphones and gives sources
    order: Array  # the last stage's output for each talker
    channels: Array  # where each talker is rendered
    powers: Array  # and their mean power there
    n_unclaimed: int = 0  # further talkers that the fixed filter came upon

    def separate(self, X: Array) -> Array:
        for stage in self.stages:
            X = stage._separate(X)
        return X[:, self.order]

    def mix(self, sources: Array) -> Array:
        """Without the offsets."""
        channels = self.mixer._mix(sources[:, np.argsort(self.order)], sources)
        if len(set(self.channels)) == 1:  # tracks are what this microphone hears, exactly
            channels[:, self.channels[0]] = sources.sum(1)
        return channels

    @property
    def reach(self) -> int:
        """How many samples on either side decide an output sample."""
        return sum(
            margin_of(stage.stft_.framing_, max(context_of(stage.separator_) or [0]))
            for stage in self.stages
        )


def fit_chain(excerpt: Excerpt, talkers: Talkers, recipe: Recipe, are_still: bool = True) -> Chain:
    """A fixed filter cannot follow a talker, so it is left out unless they `are_still`."""
    if not recipe.dereverberate:
        return _fit_separation(excerpt, talkers, recipe, are_still)
    drier = _dereverberation(excerpt, recipe.rate).fit(excerpt.samples)
    if len(excerpt.channels) == 1:
        return Chain(talkers, [drier], drier, excerpt.channels, excerpt.channels, np.ones(1))
    excerpt = excerpt._replace(samples=drier._separate(excerpt.samples))
    chain = _fit_separation(excerpt, talkers, recipe, are_still)
    return chain._replace(stages=[drier, *chain.stages])


def _fit_separation(excerpt: Excerpt, talkers: Talkers, recipe: Recipe, are_still: bool) -> Chain:
    X, n_talkers, rate = excerpt.samples, len(talkers.delays), recipe.rate
    n_fft = frame_length(rate, np.clip(len(X) / rate / MIXTURE_FRAMES, *MIXTURE_SECONDS))
    stft = STFT(n_fft, hop_length=n_fft // 2, window="cosine")
    if are_still and _suits_fixed_filter(n_talkers, excerpt):
        linear = _fixed_filter(n_talkers, excerpt, recipe).fit(X)
        if linear._n_features_out > n_talkers:  # unless some channels are copies
            return _after(linear, X, talkers, stft, rate)
    start = talkers.in_units_of(n_fft / rate)
    mixture = SpatialMixture(init=start, reference_channel=recipe.reference_channel)
    alone = _with_frames(mixture, stft, min(X.shape[1], n_talkers + N_SPARE)).fit(X)
    channels, powers = alone.separator_.reference_channels_, alone.separator_.powers_
    return Chain(talkers, [alone], alone, np.arange(n_talkers), channels, powers)


def _suits_fixed_filter(n_talkers: int, excerpt: Excerpt) -> bool:
    return n_talkers <= len(excerpt.channels)


def _after(linear: SpectralSeparator, X: Array, talkers: Talkers, stft: STFT, rate: float) -> Chain:
    """Refine a fitted fixed filter, and find which of its outputs is which talker."""
    iva, n_talkers = linear.separator_.separator_, len(talkers.delays)
    is_common = (iva.reference_channels_ == iva.reference_channel_).all()
    targets = 0 if is_common else 1 + np.arange(n_talkers)
    mixture = SpatialMixture(init="channels", reference_channel=targets)
    refined = _with_frames(mixture, stft, n_talkers + 1).fit(linear._separate(X))
    steering = steering_phases(talkers.delays, np.fft.rfftfreq(linear.stft_.n_fft, 1 / rate))
    order = best_matches(spectral_resemblance(steering.T, iva.mixing_[:, talkers.microphones]))
    channels, powers = iva.reference_channels_[order], refined.separator_.powers_[order]
    return Chain(talkers, [linear, refined], linear, order, channels, powers, iva.n_unclaimed_)


def _with_frames(mixture: SpatialMixture, stft: STFT, size: int) -> SpectralSeparator:
    """With no more frames than there is memory for the outer products of."""
    affordable = memory_budget(np.empty(0)) // (2 * stft.n_fft * size**2)
    return SpectralSeparator(mixture, stft=stft, max_frames=int(np.clip(affordable, *N_FRAMES)))


def _dereverberation(excerpt: Excerpt, rate: float) -> SpectralSeparator:
    n_fft = frame_length(rate, WPE_SECONDS)
    n_frames, n_past = 4 * len(excerpt.samples) // n_fft, min(len(excerpt.channels), MAX_PREDICTORS)
    n_taps = min(MAX_TAPS, max(1, n_frames // (FRAMES_PER_COEFFICIENT * n_past)))
    return SpectralSeparator(WPE(n_taps, delay=WPE_DELAY), stft=STFT(n_fft, window="hann"))


def _fixed_filter(n_talkers: int, excerpt: Excerpt, recipe: Recipe) -> SpectralSeparator:
    n_frames = FRAMES_PER_CHANNEL * (2 + min(len(excerpt.channels), n_separated(n_talkers)))
    seconds = np.clip(len(excerpt.samples) / recipe.rate / n_frames, *LINEAR_SECONDS)
    separator = clone(recipe.separator).set_params(
        n_components=n_talkers, reference_channel=recipe.reference_channel
    )
    stft = STFT(frame_length(recipe.rate, recipe.frame_seconds or seconds))
    return SpectralSeparator(BesideMixture(separator), stft=stft, max_frames=N_FRAMES[1])


class BesideMixture(TransformerMixin, BaseEstimator):
    """A separator's reference channel and then its outputs, as ``init="channels"`` takes them."""

    def __init__(self, separator: Any) -> None:
        self.separator = separator

    def fit(self, X: Array, y: None = None) -> Self:
        self.separator_ = clone(self.separator).fit(X)
        return self

    def transform(self, X: Array) -> Array:
        mixture = X[..., self.separator_.reference_channel_, None]
        return namespace(X).concat([mixture.mT, self.separator_.transform(X).mT], axis=1).mT

    def inverse_transform(self, sources: Array) -> Array:
        return self.separator_.inverse_transform(sources)

    def __sklearn_tags__(self) -> Tags:
        return StageTags.extending(super().__sklearn_tags__())
