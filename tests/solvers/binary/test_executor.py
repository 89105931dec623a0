import threading

import pytest

from lassoflow.solvers.rows.executor import thread_map

PATIENCE = 30


@pytest.mark.parametrize("n_items", [0, 1, 2, 500])
def test_results_keep_their_order(n_items):
    with thread_map(3) as run:
        assert run(str, iter(range(n_items))) == [str(k) for k in range(n_items)]


def test_the_caller_is_one_of_the_threads():
    together = threading.Barrier(3, timeout=PATIENCE)

    def meet(_):
        together.wait()
        return threading.current_thread()

    with thread_map(3) as run:
        threads = set(run(meet, range(6)))
    assert len(threads) == 3
    assert threading.current_thread() in threads


@pytest.mark.parametrize("in_caller", [True, False])
def test_an_error_on_any_thread_reaches_the_caller(in_caller):
    caller, together = threading.current_thread(), threading.Barrier(2, timeout=PATIENCE)

    def fail_on_one(_):
        together.wait()
        if (threading.current_thread() is caller) == in_caller:
            raise IndexError("from the work")

    with thread_map(2) as run, pytest.raises(IndexError, match="from the work"):
        run(fail_on_one, range(2))
