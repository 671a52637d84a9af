"""Taking over the threads that BLAS is allowed, so that every step of a fit can use them."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache
from typing import Any

import numpy as np
from joblib import cpu_count
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController, get_cached_controller

#: NumPy copies broadcast rows that are shorter than its buffer, as a row of bins is by default.
UFUNC_BUFFER = 1024


class _Cores:
    """What the threads of one process share."""

    def __init__(self) -> None:
        self.lock, self.pool = threading.Lock(), ThreadPoolExecutor(thread_name_prefix=__package__)
        self.limiter: Any = None  # while a thread holds the lock


class _ThisThread(threading.local):
    n_threads = 1


_cores, _this_thread = _Cores(), _ThisThread()


def _after_fork() -> None:
    """Neither the pool's threads nor a fit in another thread go on in the child."""
    global _cores
    parents, _cores = _cores, _Cores()
    if parents.limiter is not None:
        parents.limiter.restore_original_limits()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _libraries() -> ThreadpoolController:
    """BLAS; or OpenMP, which obeys the same limits, if BLAS is hidden as Apple's Accelerate is."""
    loaded = ThreadpoolController()
    return loaded.select(user_api="blas") or loaded.select(user_api="openmp")


def _per_thread_libraries() -> ThreadpoolController:
    """All but OpenBLAS on its own threads, whose one limit holds in the whole process."""
    loaded = get_cached_controller()
    own = [c for c in loaded.lib_controllers if getattr(c, "threading_layer", "") != "pthreads"]
    return loaded.select(filepath=[library.filepath for library in own])


@cache
def blas_packs_small_products() -> bool:
    """OpenBLAS's kernels for AVX2 copy the operands of every matrix product, however thin."""
    return any(info.get("architecture") in ("Haswell", "Zen") for info in _libraries().info())


def _limits() -> list[int]:
    return [library.num_threads for library in _libraries().lib_controllers]


@contextmanager
def _short_buffers() -> Iterator[None]:
    with np.errstate():  # which restores the size
        np.setbufsize(UFUNC_BUFFER)
        yield


@contextmanager
def own_threads() -> Iterator[None]:
    """Hold BLAS to one thread, and keep its allowance for `run_on_threads`.

    Following that allowance keeps joblib's workers from oversubscribing the machine. Whoever
    comes second, nested or from another thread, leaves the limit as it is.
    """
    cores = _cores
    if not cores.lock.acquire(blocking=False):
        with _short_buffers():
            yield
        return
    try:
        allowance = min(_limits() or [cpu_count()])
        with _short_buffers(), _libraries().limit(limits=1) as cores.limiter:
            # OpenBLAS obeys only the first thread that set a limit. It then keeps its allowance.
            _this_thread.n_threads = allowance if max(_limits(), default=1) == 1 else 1
            yield
    finally:
        _this_thread.n_threads, cores.limiter = 1, None
        cores.lock.release()


def run_on_threads(work: Callable[[], None], at_most: int) -> None:
    """Call `work` on this thread and on as many others as are allowed, all at once."""

    def help_out() -> None:
        with _per_thread_libraries().limit(limits=1), config_context(**config):
            work()

    config = get_config()  # which belongs to a thread, as do the context variables
    with own_threads():
        n_threads, _this_thread.n_threads = _this_thread.n_threads, 1  # nested calls run serially
        helpers = []
        with suppress(RuntimeError):  # once the main thread has ended, a pool takes no more work
            for _ in range(min(n_threads, at_most) - 1):
                helpers.append(_cores.pool.submit(copy_context().run, help_out))
        try:
            work()
        finally:
            _this_thread.n_threads = n_threads
            wait(helpers)
    for helper in helpers:
        helper.result()
