import threading
import time

import pytest

from kerngen.threads import share
from tests.support import script


def test_each_job_runs_once_and_each_worker_on_a_thread_of_its_own():
    done, meeting = [], threading.Barrier(3)

    def work(job):
        meeting.wait(10)
        done.append((job, threading.get_ident()))

    share([work] * 3, range(9))
    assert sorted(job for job, _ in done) == [*range(9)]
    assert len({thread for _, thread in done}) == 3


def test_an_error_on_another_thread_reaches_the_caller_and_stops_the_rest():
    done = []
    with pytest.raises(ZeroDivisionError):
        share([lambda job: done.append(time.sleep(0.01)), lambda job: 1 / 0], range(1000))
    assert len(done) < 500


def test_no_job_runs_after_an_interrupt_while_a_thread_starts(monkeypatch):
    def interrupted(thread):
        start(thread)
        has_begun.wait(10)
        raise KeyboardInterrupt

    def work(job):
        has_begun.set()
        time.sleep(0.05)
        done.append(job)

    done, has_begun, start = [], threading.Event(), threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        share([work] * 2, range(1000))
    so_far = [*done]
    time.sleep(0.2)
    assert done == so_far != []


def test_jobs_run_while_python_is_torn_down():
    run = script("""
        import os
        from kerngen.threads import share
        class Last:
            def __del__(self, share=share, write=os.write):
                share([lambda job: write(1, b".")] * 2, range(3))
        last = Last()
    """)
    assert run.stdout == "..."
