"""The threads that effects run on."""

import threading

import pytest

from workflows.engine.effects import ThreadPool


@pytest.mark.parametrize("often_quick", [False, True])
def test_work_outlasts_a_moment_in_which_no_thread_can_start(monkeypatch, often_quick):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    pool, done = ThreadPool(), threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        pool.run(done.set, often_quick=often_quick)
    pool.keep_a_standby()
    assert done.wait(60)
