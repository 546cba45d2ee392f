"""The pool keeps order, reads only a little ahead, and can be switched off."""

import threading

import pytest

from beliefnet.core import threads


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    monkeypatch.setenv("BELIEFNET_THREADS", "4")


@pytest.mark.parametrize(("most", "in_hand"), [(None, 9), (1, 1), (2, 2), (5, 5)])
def test_results_are_in_order_with_few_items_in_hand(most, in_hand):
    items = iter(range(30))
    results = threads.in_order(str, items, most)
    assert next(results) == "0"
    assert items.__length_hint__() == 30 - in_hand
    assert list(results) == [str(item) for item in range(1, 30)]


def test_serial_work_stays_in_its_thread():
    def idents():
        return set(threads.in_order(lambda _: threading.get_ident(), range(9)))

    with threads.serial():
        assert (threads.count(), idents()) == (1, {threading.get_ident()})
    assert threads.count() == 4
    assert threading.get_ident() not in idents()


def test_nested_calls_do_not_wait_for_the_pool():
    sums = threads.in_order(lambda n: sum(threads.in_order(abs, range(n))), range(20))
    assert list(sums) == [n * (n - 1) // 2 for n in range(20)]
