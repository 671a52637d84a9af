import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import cpu_count
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from sklearn_cbss import NcFastICA, _threads

from .scenes import real_mixture

pytestmark = pytest.mark.skipif(cpu_count() < 2, reason="one core")


def limits(api="blas"):
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == api}


def seen_by_two_threads(look):
    """Fails unless two threads are at work at once."""
    barrier, seen = threading.Barrier(2, timeout=20), []
    _threads.run_on_threads(lambda: (barrier.wait(), seen.append(look())), 2)
    return seen


def test_limits_still_work_after_a_fit_in_a_thread_that_lives_on():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(NcFastICA(random_state=0).fit, real_mixture(100_000).data).result()
        for limit in (1, 2):
            with threadpool_limits(limit):
                assert limits() == {limit}


@pytest.mark.parametrize("api", ["blas", "openmp"])
def test_every_thread_of_a_fit_is_limited_and_then_set_free(api, monkeypatch):
    """OpenMP keeps a limit for each thread, as MKL does."""
    monkeypatch.setattr(_threads, "_libraries", lambda: ThreadpoolController().select(user_api=api))
    with threadpool_limits(2):
        assert seen_by_two_threads(lambda: limits(api)) == [{1}, {1}]
        assert limits(api) == {2}


@pytest.mark.parametrize("visible", ["openmp", "nothing"])
def test_threads_are_used_where_blas_is_hidden(visible, monkeypatch):
    loaded = ThreadpoolController().select(user_api=visible)
    monkeypatch.setattr(_threads, "ThreadpoolController", lambda: loaded)
    monkeypatch.setattr(_threads, "_libraries", _threads._libraries.__wrapped__)
    with threadpool_limits(2):
        assert len(set(seen_by_two_threads(threading.get_ident))) == 2
    if visible == "openmp":
        with threadpool_limits(1), _threads.own_threads():
            assert _threads._this_thread.n_threads == 1


def test_a_fit_in_a_worker_stays_within_the_limit_that_the_main_thread_holds():
    def blas_threads_in_all():
        seen = []
        _threads.run_on_threads(lambda: seen.append(max(limits())), 2)
        return sum(seen)

    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        assert pool.submit(blas_threads_in_all).result() == 2


def test_a_limit_on_openmp_holds_in_our_threads():
    with threadpool_limits({"blas": 2, "openmp": 1}):
        assert seen_by_two_threads(lambda: limits("openmp")) == [{1}, {1}]


def test_a_fit_may_outlive_the_main_thread():
    code = """if True:
        import threading, numpy, sklearn_cbss
        ica, X = sklearn_cbss.NcFastICA(), numpy.random.default_rng(0).laplace(size=(300_000, 3))
        main = threading.main_thread()
        threading.Thread(target=lambda: (main.join(), print(ica.fit(X).converged_))).start()"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"


def _in_the_child():
    assert limits() == {2}
    assert seen_by_two_threads(limits) == [{1}, {1}]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_during_a_fit_has_all_its_threads():
    child = multiprocessing.get_context("fork").Process(target=_in_the_child)
    with threadpool_limits(2), _threads.own_threads():
        (other := threading.Thread(target=child.start)).start()
        other.join()
    child.join(60)
    assert child.exitcode == 0


def test_numpys_buffer_is_short_in_every_thread_and_then_as_it_was():
    before = np.getbufsize()
    with threadpool_limits(2):
        assert seen_by_two_threads(np.getbufsize) == [_threads.UFUNC_BUFFER] * 2
    assert np.getbufsize() == before != _threads.UFUNC_BUFFER
