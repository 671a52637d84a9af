"""Working along a recording: one chain for as long as all sit still, and a new one after a move."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._arrays import Array
from ..spatial.movement import STEP_SECONDS, follow
from ..spatial.onsets import Onsets
from ..spatial.talkers import has_stranger
from .chain import MIN_FIT_SECONDS, Chain, Recipe, fit_chain
from .excerpt import without_faults
from .tape import Tape

#: The recording is searched for moves in chunks, and a move is judged by what follows it too.
CHUNK_SECONDS, AHEAD_SECONDS, FADE_SECONDS = 32, 12, 0.1


class Stretch(NamedTuple):
    start: int
    stop: int
    chain: Chain


def stretches(tape: Tape, home: Chain, recipe: Recipe, track: bool) -> Iterator[Stretch]:
    """They tile the tape, which holds the samples around each while it is the newest."""
    chunk, least = (round(seconds * recipe.rate) for seconds in (CHUNK_SECONDS, MIN_FIT_SECONDS))
    chain, start = home, 0
    while (stop := tape.reach(start + chunk)) > start:
        tape.forget(start - least - 2 * home.reach)
        may_move = track and stop >= least and len(home.talkers.microphones) > 1
        if may_move and has_stranger(
            _onsets(tape, start, stop, home, recipe), chain.talkers.delays
        ):
            for stretch in _after_moves(tape, Stretch(start, stop, chain), home, recipe):
                chain = stretch.chain
                yield stretch
        else:
            yield Stretch(start, stop, chain)
        start = stop


def _onsets(tape: Tape, start: int, stop: int, chain: Chain, recipe: Recipe) -> Onsets:
    samples = tape.read(start, stop)[:, chain.talkers.microphones]
    return Onsets.of_waveforms(samples, recipe.rate, chain.talkers.level_delay)


def _after_moves(tape: Tape, chunk: Stretch, home: Chain, recipe: Recipe) -> Iterator[Stretch]:
    step, least, ahead = (
        round(seconds * recipe.rate) for seconds in (STEP_SECONDS, MIN_FIT_SECONDS, AHEAD_SECONDS)
    )
    chain, end = chunk.chain, tape.reach(chunk.stop + ahead)
    onsets = _onsets(tape, chunk.start, end, home, recipe)
    if len(set(home.channels)) == 1:  # no talker may change to another microphone
        recipe = recipe._replace(reference_channel=int(home.channels[0]))
    for steps, delays in follow(onsets, -(-(end - chunk.start) // step), chain.talkers.delays):
        start, stop = chunk.start + steps.start * step, min(end, chunk.start + steps.stop * step)
        if start >= chunk.stop:
            return
        if onsets.are_same(delays, home.talkers.delays):
            chain = home
        elif not onsets.are_same(delays, chain.talkers.delays):
            last = min(end, max(stop, least, (start + stop + least) // 2))
            excerpt = without_faults(tape.read(min(start, last - least), last), recipe.rate)
            talkers = home.talkers._replace(delays=delays)
            with suppress(ValueError):  # with too little to go by, the last chain stays
                chain = fit_chain(excerpt, talkers, recipe, are_still=stop - start >= least)
        yield Stretch(start, min(stop, chunk.stop), chain)


def joined(
    stretches: Iterable[Stretch], rate: float, run: Callable[[Chain, int, int], Array]
) -> Iterator[Array]:
    """What `run` gives for the samples of each stretch, faded in over the one before."""
    fade, tail = round(FADE_SECONDS * rate), None
    for start, stop, chain in stretches:
        first = max(0, start - chain.reach)
        result = run(chain, first, stop + fade + chain.reach)[start - first :]
        if tail is not None:
            ramp = np.linspace(1, 0, fade, dtype=result.dtype)[: len(tail), None]
            result[: len(tail)] += ramp * (tail - result[: len(tail)])
        tail = result[stop - start :][:fade]
        yield result[: stop - start]
