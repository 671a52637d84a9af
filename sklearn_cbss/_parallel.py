"""Cutting work into blocks that fit a cache, and running the blocks on threads."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from sklearn import get_config
from threadpoolctl import ThreadpoolController

from ._arrays import Array, on_host

Item = TypeVar("Item")
Result = TypeVar("Result")

MIB = 2**20
#: Up to about this many multiplications, BLAS skips packing its operands and runs twice as fast.
SMALL_PRODUCT = 950_000
#: An accelerator wants few, large operations, where a processor wants to stay in its cache.
DEVICE_BLOCK_BYTES = 256 * MIB
#: How many times the budget an accelerator gets: what is sent to one is meant to stay there.
DEVICE_ALLOWANCE = 16

_cores = threading.Lock()
_this_thread = threading.local()


def memory_budget(like: Array) -> int:
    """Bytes that any one cache or subset may take: a quarter of ``working_memory``."""
    return int(get_config()["working_memory"] * MIB / 4) * (
        1 if on_host(like) else DEVICE_ALLOWANCE
    )


def split(
    length: int, item_bytes: int, like: Array, *, block_bytes: int = MIB, multiple: int = 1
) -> list[slice]:
    """Cut ``range(length)`` into even blocks of about `block_bytes`.

    The cuts do not depend on the number of threads, so neither do the results.
    """
    if not on_host(like):
        block_bytes = DEVICE_BLOCK_BYTES
    n_blocks = max(1, -(-length * item_bytes // block_bytes))
    if n_blocks > 1:
        n_blocks += n_blocks % 2
    size = multiple * max(1, -(-length // (n_blocks * multiple)))
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool per process, because threads do not survive a fork."""
    return ThreadPoolExecutor(thread_name_prefix="sklearn_cbss")


@contextmanager
def own_threads() -> Iterator[None]:
    """Take over the threads that BLAS is allowed, for `map_blocks` to use.

    Following BLAS's limit keeps joblib's workers from oversubscribing the machine. Whoever
    comes second, nested or from another thread, leaves the limit as it is.
    """
    if not _cores.acquire(blocking=False):
        yield
        return
    allowed = {library: library.get_num_threads() for library in _blas()}
    try:
        _this_thread.n_threads = min(allowed.values(), default=1)
        for library in allowed:
            library.set_num_threads(1)
        yield
    finally:
        _this_thread.n_threads = 1
        for library, n_threads in allowed.items():
            library.set_num_threads(n_threads)
        _cores.release()


def map_blocks(
    function: Callable[[Item], Result], blocks: Sequence[Item], like: Array
) -> list[Result]:
    """``[function(block) for block in blocks]``, on threads when `like` is a NumPy array."""
    if len(blocks) == 1 or not on_host(like):
        return [function(block) for block in blocks]
    results: list[Any] = [None] * len(blocks)
    pending = list(reversed(range(len(blocks))))

    def drain() -> None:
        try:
            for index in iter(take, None):
                results[index] = function(blocks[index])
        finally:
            pending.clear()  # after an error or an interrupt, the other threads stop too

    def take() -> int | None:
        try:
            return pending.pop()
        except IndexError:
            return None

    with own_threads():
        n_threads = getattr(_this_thread, "n_threads", 1)
        _this_thread.n_threads = 1  # a nested call runs serially
        n_helpers = min(n_threads, len(blocks)) - 1
        helpers = [_pool(os.getpid()).submit(drain) for _ in range(n_helpers)]
        try:
            drain()
        finally:
            _this_thread.n_threads = n_threads
            wait(helpers)
    for helper in helpers:
        helper.result()
    return results


def sum_blocks(
    function: Callable[[Item], Sequence[Array]],
    blocks: Sequence[Item],
    like: Array,
    n_runs: int = 32,
) -> list[Array]:
    """Add up the arrays that `function` returns, in runs of blocks that threads share."""

    def add_up(run: Sequence[Item]) -> list[Array]:
        totals = list(function(run[0]))
        for block in run[1:]:
            totals = [total + part for total, part in zip(totals, function(block))]
        return totals

    if len(blocks) == 1:
        return list(function(blocks[0]))
    size = -(-len(blocks) // n_runs)
    runs = [blocks[start : start + size] for start in range(0, len(blocks), size)]
    return [sum(parts[1:], parts[0]) for parts in zip(*map_blocks(add_up, runs, like))]
