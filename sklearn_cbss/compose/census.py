"""Who is in a recording, and where they sit at its start."""

import numpy as np

from .._arrays import Array
from .._matching import best_matches
from ..preprocessing.health import NOTHING_TO_SEPARATE_BY
from ..spatial.geometry import angles_between, azimuths_of, delays_from
from ..spatial.movement import STEP_SECONDS, survey
from ..spatial.onsets import Onsets, choose_few
from ..spatial.talkers import Talkers, beyond_doubt, filled_up, find_talkers
from .chain import MIN_FIT_SECONDS, Chain, Recipe, fit_chain
from .excerpt import Excerpt

#: Microphones whose phases agree this well are in one spot. Their levels then count as delays, of
#: up to this many seconds.
COINCIDENT, LEVEL_DELAY = 0.7, 1.5e-4
#: In degrees. With nobody this close to a direction, the talker who is expected there is absent.
MAX_POINTING_ERROR = 40


def fit_everybody(
    excerpt: Excerpt,
    count: int | None,
    recipe: Recipe,
    directions: Array | None,
    microphones: Array | None,
) -> Chain:
    """For at least `count` talkers, those in `directions` first.

    Talkers who were not asked for get a place in the model too, which keeps them off the others.
    """
    rate, few = recipe.rate, choose_few(excerpt.channels)
    if len(few) == 1 and recipe.dereverberate:
        return fit_chain(excerpt, Talkers(np.zeros((1, 1)), few), recipe)
    if len(few) < 2:
        raise ValueError(NOTHING_TO_SEPARATE_BY)
    onsets = Onsets.of_waveforms(excerpt.samples[:, few], rate)
    n_steps = int(len(excerpt.samples) / rate / STEP_SECONDS) + 1
    is_coincident = onsets.agreement > COINCIDENT and microphones is None
    steps, heard = slice(0, n_steps), np.zeros((1, len(few)))
    if not is_coincident:
        steps, heard = survey(onsets, n_steps, count)
    seconds = max(MIN_FIT_SECONDS, steps.stop * STEP_SECONDS)
    excerpt = excerpt._replace(samples=excerpt.samples[: round(seconds * rate)])
    delays, is_certain = heard, beyond_doubt(onsets, heard)
    if directions is not None and microphones is not None:
        delays, others = _pointed_at(directions, heard, microphones[few])
        delays = np.vstack([delays, heard[others]])
        is_certain = np.r_[np.ones(len(directions), bool), is_certain[others]]
    if count:
        delays = delays[is_certain | (np.arange(len(delays)) < count)]

    def talkers_of(count: int) -> Talkers:
        if count > 1 and is_coincident:
            by_level = Onsets.of_waveforms(excerpt.samples[:, few], rate, LEVEL_DELAY)
            found = filled_up(by_level, find_talkers(by_level, None), count)
            return Talkers(found, few, LEVEL_DELAY)
        return Talkers(filled_up(onsets, delays, count), few)

    is_brief = steps.stop < min(n_steps, MIN_FIT_SECONDS / STEP_SECONDS)
    chain = fit_chain(excerpt, talkers_of(count or 1), recipe, are_still=not is_brief)
    # A fixed filter also parts talkers with equal delays, such as mirror images about a pair.
    if chain.n_unclaimed and steps.stop == n_steps:
        chain = fit_chain(excerpt, talkers_of(len(chain.order) + chain.n_unclaimed), recipe)
    return chain


def _pointed_at(directions: Array, heard: Array, microphones: Array) -> tuple[Array, Array]:
    """The delays of the talker in each direction, even if absent; and which others were heard."""
    expected = delays_from(directions, microphones)
    errors = angles_between(
        azimuths_of(expected, microphones)[:, None], azimuths_of(heard, microphones)
    )
    absences = np.where(np.eye(len(expected)), MAX_POINTING_ERROR, 360)
    matches = best_matches(-(np.hstack([errors, absences]) ** 2))
    return np.vstack([heard, expected])[matches], np.setdiff1d(range(len(heard)), matches)
