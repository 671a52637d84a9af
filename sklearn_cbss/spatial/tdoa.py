"""Where sound comes from, with no knowledge of the array: GCC-PHAT at onsets.

Where a sound sets in, its direct path is ahead of its echo. The outer product ``z zᴴ`` of a cell's
unit vector then shows one time difference of arrival (TDOA) for each pair of microphones, and each
microphone's level. Those make a place. Directional microphones in one spot have only the levels.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import scipy.fft
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from .._arrays import Array, squared
from .._linalg import outer_products
from .._parallel import map_blocks, split

#: In Hz: the band that is heard, and the frequency above which a bin counts for less and less.
BAND, KNEE = (150, 7500), 2000
#: A cell is an onset as far as it exceeds these multiples of the noise and of the recent past.
ABOVE_NOISE, ABOVE_ECHO, ECHO_SECONDS = 1.3, 1.5, 0.05
#: Below this fraction of a frame's mean power lies only what codecs and resamplers leave.
FAINTEST = 1e-4
#: This much of the diffuse field is taken off. All of it would hide a lone talker in a dry room.
CENTRING = 0.4
#: A fit is in standard deviations of chance, and counts from this many. No frame gives more
#: evidence than the second figure, so that a click is no talker.
CHANCE, MAX_EVIDENCE = 2.0, 20.0
#: A place adds this much evidence, and this fraction of what the others have.
MIN_EVIDENCE, MIN_FRACTION = 40.0, 0.015
N_PROPOSALS, UPSAMPLING = 24, 8
#: A narrow band has deep troughs beside its peak, so a negative one counts only this much.
INVERTED = 0.7
#: In seconds: an array is small below this tolerance, and a delay this long is half as likely.
SMALL_TOLERANCE, USUAL_DELAY = 80e-6, 0.003
#: In seconds. Talkers in front of a pair have short delays however large it is, and still lean.
LEAST_LEAN = 35e-6
#: Delays that are far apart count this much against one seat, even if the levels are alike.
DISCORD = 0.5


class Places(NamedTuple):
    """With a column for each pair of microphones, and then one for each microphone's level."""

    weights: Array  # (n_places, n_columns), with rows of unit length
    delays: Array  # (n_places, n_columns), in seconds

    @classmethod
    def none(cls, n_microphones: int) -> Self:
        return cls(*np.zeros((2, 0, n_microphones * (n_microphones + 1) // 2)))

    @classmethod
    def from_delays(cls, delays: Array) -> Self:
        """Of plane waves, from their delays ``(n_places, n_microphones)``."""
        first, second = _columns(delays.shape[1])
        weights = (first != second) / np.sqrt((first != second).sum())
        return cls(np.tile(weights, (len(delays), 1)), delays[:, first] - delays[:, second])

    def microphone_delays(self, place: int) -> Array:
        """Against the first microphone."""
        size = math.isqrt(2 * self.delays.shape[1])
        return np.r_[0, -self.delays[place, : size - 1]]

    def followed_by(self, others: Self) -> Self:
        return type(self)(*map(np.vstack, zip(self, others)))

    def chosen(self, rows: Array) -> Self:
        return type(self)(self.weights[rows], self.delays[rows])

    def likeness(self, others: Self, tolerance: float) -> Array:
        """Cosines ``(n_places, n_others)``, if delays that differ by `tolerance` still agree.

        They go by the microphones that were on for both.
        """
        shifts = (self.delays[:, None] - others.delays) / max(tolerance, LEAST_LEAN)
        are_on, others_on = self.weights[:, None] != 0, others.weights != 0
        are_shared = are_on & others_on
        # Each level is relative to all the others.
        are_shared[(are_on != others_on).any(2), -math.isqrt(2 * shifts.shape[2]) :] = False
        own, other = (weights * are_shared for weights in (self.weights[:, None], others.weights))
        products = (
            own * other / np.sqrt(np.vecdot(own, own) * np.vecdot(other, other) + 1e-9)[..., None]
        )
        # The smaller the array, the less a lean changes the weights, and the more they are needed.
        sharpness = max(0, SMALL_TOLERANCE / tolerance - 1)
        agreements = np.exp(-0.5 * shifts**2) - DISCORD * (abs(shifts) > 3)
        return (products * agreements).sum(2) * abs(products.sum(2)) ** sharpness


class Onsets:
    """The cells of NumPy spectra ``(n_frames, n_bins, n_microphones)``, weighted as onsets.

    The bins are `spacing` Hz apart, and the frames overlap by half. As in `_linalg`, bins are on
    the last axis, and matrices are packed.
    """

    def __init__(self, spectra: Array, spacing: float) -> None:
        self.spacing, self.size = spacing, spectra.shape[2]
        signals = spectra[:, : int(BAND[1] / spacing) + 1].transpose(2, 0, 1)
        n_frames, n_bins = signals.shape[1:]
        self.frequencies = spacing * np.arange(n_bins)
        blocks = split(n_frames, 4 * self.size**2 * n_bins, signals)
        #: (n_frames, n_bins), summed over the microphones; and that of the steady noise
        self.power = np.vstack(map_blocks(lambda t: squared(signals[:, t]).sum(0), blocks, signals))
        smooth = uniform_filter1d(self.power, 3)
        self.noise = _noise_floor(smooth)
        masking = ABOVE_ECHO * _recent(smooth, 0.5 / spacing) + ABOVE_NOISE * self.noise
        masking += FAINTEST * (smooth.mean(1, keepdims=True) + 0.01 * smooth.mean())
        weights = np.maximum(1 - (masking + 1e-20) / (smooth + 1e-20), 0)
        # Sound that is cut off clicks: at the ends, and beside digital silence.
        weights[maximum_filter1d(~self.power.any(1), 5, mode="constant", cval=True)] = 0
        self.tilt = (self.frequencies > BAND[0]) / np.sqrt(1 + self.frequencies / KNEE)
        self.tilt = (self.tilt / np.sqrt(np.mean(self.tilt**2))).astype(np.float32)
        #: (n_frames, n_bins); never quite zero, so that every cell keeps its direction
        self.weights = weights + 1e-4
        #: (n_frames, n_microphones², n_bins), the weighted outer products of the unit vectors
        self.products = np.empty((n_frames, self.size**2, n_bins), np.float32)

        #: (n_microphones, n_frames). A recorder that does not run says nothing of levels. A lone
        #: open gate says all.
        self.is_off = signals[..., n_bins // 8] == 0
        self.is_off &= self.is_off.sum(0) < self.size - 1

        def fill(frames: slice) -> None:
            scales = np.sqrt(self.weights[frames] / (self.power[frames] + 1e-20))
            products = self.products[frames].swapaxes(0, 1)
            outer_products(signals[:, frames] * scales, products)
            if (is_off := self.is_off[:, frames]).any():
                products *= 1 - is_off.mean(0)[:, None]
                products[:: self.size + 1] += is_off[..., None] * self.weights[frames] / self.size

        map_blocks(fill, blocks, signals)
        some = slice(None, None, -(-n_frames // 256))
        others = (weights[some] == 0) / self.weights[some]
        diffuse = uniform_filter1d(np.einsum("tcf,tf->cf", self.products[some], others), 11)
        identity = np.eye(self.size, dtype=np.float32).reshape(-1, 1) / self.size
        diffuse += identity
        #: (n_microphones², n_bins), the mean where nothing sets in
        self.diffuse = diffuse / diffuse[:: self.size + 1].sum(0)
        self._centre = identity + CENTRING * (self.diffuse - identity)
        #: (n_frames,), how many cells set in
        self.sizes = weights @ self.tilt**2
        self._scales = np.sqrt(self.size * (self.size + 1) / (self.sizes + 10))

    def signatures(self, places: Places) -> Array:
        """What the products would be there, less the identity; and of unit length in each bin."""
        first, second = _columns(self.size)
        angles = (2 * np.pi * places.delays[..., None] * self.frequencies).astype(np.float32)
        weights = (places.weights * np.where(first == second, 1, 0.5**0.5)).astype(np.float32)
        real, imaginary = weights[..., None] * np.cos(angles), -weights[..., None] * np.sin(angles)
        packed = np.empty((len(weights), self.size, self.size, len(self.tilt)), np.float32)
        packed[:, first, second], packed[:, second, first] = real + imaginary, real - imaginary
        return packed.reshape(len(weights), *self.diffuse.shape)

    def fits(self, places: Places) -> Array:
        """``(n_places, n_frames)``: the steered response power, less that of the diffuse field."""
        signatures = self.signatures(places) * self.tilt
        rows = self.products.reshape(len(self.sizes), -1)
        columns = signatures.reshape(len(signatures), rows.shape[1]).T
        blocks = split(len(rows), rows[0].nbytes, rows, block_bytes=2**23)
        responses = np.vstack(map_blocks(lambda frames: rows[frames] @ columns, blocks, rows))
        centres = self.weights @ (signatures * self._centre).sum(1).T
        return (responses - centres).T * self._scales

    def rise(self, frames: Array) -> float:
        """In dB: how far the onsets of some frames usually stand above the noise."""
        powers = (self.weights[frames] * self.power[frames]).sum(1)
        return 10 * np.log10(np.median(powers / (self.weights[frames] @ self.noise + 1e-20)))

    def sums(self, shares: Array) -> tuple[Array, Array]:
        """Of the products and of the weights, for each row of `shares`, ``(n_rows, n_frames)``."""
        used = np.flatnonzero(shares.any(0))
        frames = used if 4 * len(used) < shares.shape[1] else slice(None)
        shares = shares[:, frames].astype(np.float32)
        return np.tensordot(shares, self.products[frames], 1), shares @ self.weights[frames]

    def locate(self, shares: Array) -> Places:
        """The place that best explains some frames together, for each row of `shares`."""
        products, weights = self.sums(shares * self._scales)
        packed = (products - weights[:, None] * self._centre) * self.tilt
        packed = packed.reshape(len(shares), self.size, self.size, -1)
        first, second = np.triu_indices(self.size, 1)
        upper, lower = packed[:, first, second], packed[:, second, first]
        n_lags = 2 * UPSAMPLING * scipy.fft.next_fast_len(len(self.tilt), real=True)
        gcc = scipy.fft.irfft(upper + lower + 1j * (upper - lower), n_lags, norm="forward")
        # Beside a weak direct path an echo may peak higher, so short delays are preferred.
        seconds = abs(scipy.fft.fftfreq(n_lags, self.spacing))
        priors = np.where(3 * seconds * self.spacing < 1, 1 / (1 + seconds / USUAL_DELAY), 1e9**-1)
        gcc *= priors.astype(np.float32)
        highest, lowest = gcc.argmax(2, keepdims=True), gcc.argmin(2, keepdims=True)
        high, low = (np.take_along_axis(gcc, lags, 2) for lags in (highest, lowest))
        peaks = np.where(high >= -INVERTED * low, highest, lowest)[..., 0]
        # The pairs with any one microphone settle all delays. Take the one that the rest bear out.
        table = np.zeros((len(gcc), self.size, self.size), int)
        table[:, first, second], table[:, second, first] = peaks, -peaks
        implied = (table[:, first] - table[:, second]) % n_lags
        heights = np.take_along_axis(gcc, implied, 2)
        best = np.maximum(heights, -INVERTED * heights).sum(1).argmax(1)
        heights, lags = (values[range(len(gcc)), :, best] for values in (heights, implied))
        heights, lags = heights / priors[lags], (lags + n_lags // 2) % n_lags - n_lags // 2
        levels = packed[:, range(self.size), range(self.size)].sum(2)
        is_on = shares @ self.is_off.T <= 0.5 * shares.sum(1, keepdims=True)
        peaks = np.hstack([heights / 8**0.5, levels]) * is_on[:, _columns(self.size)].all(1)
        delays = np.hstack([lags / (n_lags * self.spacing), 0 * levels])
        return Places(peaks / (np.linalg.norm(peaks, axis=1, keepdims=True) + 1e-20), delays)


def evidence_of(fits: Array, best: Array, most: float = MAX_EVIDENCE) -> Array:
    """For each frame, from how much better than the `best` so far some places fit it."""
    margins = np.maximum(fits - best, 0)
    return np.minimum(margins * np.sqrt(margins * (margins + 2 * best)), most)


def find_places(onsets: Onsets, known: Places, at_least: int = 0) -> tuple[Places, Array]:
    """The `known` places and then, one by one, those that add most to them; and the fits of all."""
    fits = onsets.fits(known)
    best, proposed = fits.max(0, initial=CHANCE), fits[:0]
    while True:
        needed = max(MIN_EVIDENCE, MIN_FRACTION * evidence_of(best, np.float32(CHANCE)).sum())
        # Proposals are costly, so those of an earlier round serve for as long as they are good.
        if is_fresh := evidence_of(proposed, best).sum(1).max(initial=0) < 2 * needed:
            frames = np.argsort(-onsets.sizes / best**2, kind="stable")[:N_PROPOSALS]
            alone = frames[:, None] == np.arange(len(best))
            proposed = onsets.fits(onsets.locate(alone)) * ~alone
        chosen = evidence_of(proposed, best, np.inf).sum(1).argmax()
        fit, proposed = proposed[[chosen]], np.delete(proposed, chosen, 0)
        for _ in range(2):  # the frames that it wins know the place better than one frame does
            place = onsets.locate(np.sqrt(evidence_of(fit, best, np.inf)))
            fit = onsets.fits(place)
        if evidence_of(fit, best).sum() >= needed or len(fits) < at_least:
            known, fits = known.followed_by(place), np.vstack([fits, fit])
            best = np.maximum(best, fit[0])
        elif is_fresh:
            return known, fits


def _columns(n_microphones: int) -> Array:
    return np.hstack([np.triu_indices(n_microphones, 1), np.diag_indices(n_microphones)])


def _noise_floor(power: Array) -> Array:
    """A low quantile of the frames that are not digital silence."""
    some = power[:: -(-len(power) // 600)]
    some = some[some.any(1)] if some.any() else some
    return 1.5 * np.quantile(uniform_filter1d(some, 5), 0.08, axis=0).astype(np.float32)


def _recent(power: Array, hop_seconds: float) -> Array:
    """The earlier frames, faded as an echo is."""
    decay, recent = np.float32(np.exp(-hop_seconds / ECHO_SECONDS)), np.zeros_like(power)
    recent[1:] = (1 - decay) * power[:-1]
    for lag in (1, 2, 4, 8):
        recent[lag:] += decay**lag * recent[:-lag]
    return recent
