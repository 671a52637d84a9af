"""Working through a recording that arrives in blocks, in memory that its length does not set."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from .._arrays import Array, dtype_like, empty, namespace, permuted, to_host
from .._parallel import map_blocks, split
from .framing import Framing


def with_context(blocks: Iterable[Array], margin: int, step: int) -> Iterator[tuple[Array, slice]]:
    """Cut a stream anew into overlapping segments, each with the slice that is its own.

    The slices tile the stream. Around each lie `margin` more samples, or the stream's end, and
    every segment starts on a multiple of `step`, which must divide `margin`.
    """
    pending, start = None, 0
    for block in blocks:
        if pending is not None:
            stop = (len(pending) - margin) // step * step
            if stop >= start + margin:
                yield pending, slice(start, stop)
                pending, start = pending[stop - margin :], margin
            block = namespace(block).concat([pending, block])
        pending = block
    if pending is not None:
        yield pending, slice(start, len(pending))


def peek(blocks: Iterable[Array], n_samples: int) -> tuple[Array, Iterator[Array]]:
    """The first samples of a stream, and the whole stream again."""
    blocks = iter(blocks)
    seen = [next(blocks)]
    while sum(map(len, seen)) < n_samples and (block := next(blocks, None)) is not None:
        seen.append(block)
    head = namespace(seen[0]).concat([block[:n_samples] for block in seen])
    return head[:n_samples], chain(seen, blocks)


def margin_of(framing: Framing) -> int:
    """Whole hops, enough to cover every frame that touches a sample."""
    return len(framing.parts) * framing.hop


def sample_frames(
    blocks: Iterable[Array], framing: Framing, limit: int, offset: Array | None
) -> Array:
    """Spectra of at most `limit` frames with sound, evenly spread over the whole recording.

    Every frame is kept until there are too many; then every second one, and so on.
    """
    kept, n_seen, stride = None, 0, 1
    for segment, own in with_context(blocks, margin_of(framing), framing.hop):
        if kept is None:
            shape = (limit, segment.shape[1], framing.n_bins)  # untouched pages cost nothing
            kept = permuted(empty(shape, segment, dtype_like(segment, complex=True)), (0, 2, 1))
        stop = framing.n_frames(own.stop) if own.stop == len(segment) else own.stop // framing.hop
        hops = framing.hops(segment, slice(own.start // framing.hop, stop), offset)
        has_sound = to_host((hops != 0).any((0, 2)))
        sounding = np.flatnonzero(np.convolve(has_sound, np.ones(len(framing.parts)), "valid"))
        while n_seen + len(sounding) > limit * stride:
            stride *= 2
            for index in range(1, -(-n_seen // stride)):
                kept[index] = kept[2 * index]
        chosen = sounding[-n_seen % stride :: stride].tolist()
        _fill(kept[-(-n_seen // stride) :], framing, hops, chosen)
        n_seen += len(sounding)
    if kept is None or not n_seen:
        raise ValueError(
            "X holds no signal: every channel is all zeros or constant. Check the recording."
        )
    return kept[: -(-n_seen // stride)]


def _fill(spectra: Array, framing: Framing, hops: Array, chosen: list[int]) -> None:
    def fill(part: slice) -> None:
        spectra[part] = framing.spectra(hops, chosen[part])

    map_blocks(fill, split(len(chosen), 8 * framing.n_fft * len(hops), hops), hops)
