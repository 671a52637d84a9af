"""What the one whitening finds. Every estimator gets its rank and its scale from here."""

from typing import NamedTuple

import numpy as np

from .._arrays import Array
from .._parameters import check_reference_channel
from .._progress import warn


class FaultyReferenceError(ValueError):
    """The microphone at which the sources were to be rendered is left out."""


class PrincipalAxes(NamedTuple):
    """``whitener @ x`` is white, strongest component first, and `dewhitener` undoes it.

    Directions that hold nothing come last, as zero rows and columns.
    """

    whitener: Array  # (..., n_components, n_channels)
    dewhitener: Array  # (..., n_channels, n_components)
    was_white: Array  # (...)

    @property
    def live(self) -> Array:
        """Which components hold signal, ``(..., n_components)``."""
        return self.whitener.any(-1)

    @property
    def rank(self) -> int:
        count = self.whitener.shape[-2]
        return (
            count if np.count_nonzero(self.whitener[..., -1:, :]) else int(self.live.sum(-1).max())
        )

    @property
    def powers(self) -> Array:
        """The power that each component has in the channels, ``(..., n_components)``."""
        return (abs(self.dewhitener) ** 2).sum(-2)

    def leading(self, count: int) -> PrincipalAxes:
        return PrincipalAxes(
            self.whitener[..., :count, :], self.dewhitener[..., :count], self.was_white
        )


def without_empty(axes: PrincipalAxes) -> PrincipalAxes:
    if axes.rank == 0:
        raise ValueError(
            "X holds no signal: every channel is all zeros or constant. Check the recording."
        )
    return axes.leading(axes.rank)


def count_components(axes: PrincipalAxes, requested: int | None, whose: str = "") -> int:
    """How many components there can be, with a warning if that is fewer than wanted."""
    n_channels = axes.whitener.shape[-1]
    wanted = n_channels if requested is None else requested
    if wanted > axes.rank:
        dead = np.flatnonzero(~_live_channels(axes)).tolist()
        cause = (
            f"channels {dead} are dead or constant, or faulty"
            if len(dead) == n_channels - axes.rank
            else "some channels are copies or sums of others, as after average referencing, or "
            "there are too few samples"
        )
        warn(
            f"There are some small singular values: the {n_channels} channels{whose} have rank "
            f"{axes.rank}, because {cause}. Keeping {axes.rank} components; set "
            f"n_components={axes.rank} to silence this.",
        )
    return min(wanted, axes.rank)


def common_microphone(axes: PrincipalAxes, requested: int | str) -> int:
    """The requested reference channel, or for ``"auto"`` the first live one."""
    live = _live_channels(axes)
    channel = check_reference_channel(requested, len(live))
    if channel is None:
        return int(np.argmax(live))
    if not live[channel]:
        raise FaultyReferenceError(
            f'reference_channel={requested} is dead or faulty. Choose another, or "auto".'
        )
    return channel


def _live_channels(axes: PrincipalAxes) -> Array:
    return axes.whitener.reshape(-1, axes.whitener.shape[-1]).any(0)
