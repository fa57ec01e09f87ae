import threading
import weakref
from itertools import repeat

import pytest

from mvhoi.core.parallel import mapped, pipelined, threads, together


@pytest.fixture(autouse=True, params=["1", "3"])
def cores(request, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", request.param)


def test_jobs_nest_deeper_than_there_are_threads_and_keep_their_order():
    def leaves(depth):
        return (
            [leaf for part in mapped(leaves, [depth + "a", depth + "b"]) for leaf in part]
            if len(depth) < 6
            else [depth]
        )

    first, second = together(lambda: leaves("a"), lambda: leaves("b"))
    assert first + second == sorted(set(first + second))
    assert len(first) == len(second) == 32


def test_a_stream_is_read_only_a_little_ahead():
    numbers = iter(range(100))
    assert next(mapped(abs, numbers)) == 0
    assert next(numbers) <= 4


def test_nothing_still_runs_once_a_failure_is_raised():
    running = set()

    def job(number):
        running.add(number)
        threading.Event().wait(0.01 * number)
        running.remove(number)
        return 1 / (number - 1)

    with pytest.raises(ZeroDivisionError):
        list(mapped(job, range(9)))
    assert not running


def test_a_failure_stops_an_endless_job_beside_it():
    with pytest.raises(ZeroDivisionError):
        together(lambda: 1 / 0, lambda: all(mapped(bool, repeat(1))))


def test_a_pipeline_uses_every_item_in_order_and_makes_at_most_one_ahead():
    made, used = [], []
    pipelined((made.append(number) or number for number in range(9)), lambda number: used.append((number, len(made))))
    assert [number for number, _ in used] == made == list(range(9))
    assert all(count <= number + 2 for number, count in used)


def test_results_are_let_go_of_while_every_thread_is_busy():
    meeting = threading.Barrier(threads())

    def most_alive():
        meeting.wait()
        alive, most = weakref.WeakSet(), 0
        for made in mapped(lambda _: threading.Event(), range(50)):
            alive.add(made)
            most = max(most, len(alive))
        meeting.wait()
        return most

    assert max(together(*[most_alive] * threads())) < 5
