"""The ledger under real kills, a full disk and two processes at once."""

import itertools
import multiprocessing
import os
import resource
import signal
import sqlite3
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import aid_nb as aid
from aid_nb.blackbox.client import BudgetExceeded, QueryClient
from aid_nb.blackbox.fingerprints import record_keys

X = np.random.default_rng(0).normal(size=(400, 3))
BUDGET = 60

# Children fork from a server that has the imports loaded, so that each kill costs milliseconds.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["pytest", "aid_nb.distillation.loop"])


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Vendor:
    """Logs every record that reaches it."""

    def __init__(self, folder, step=lambda: None):
        self.log, self.step = Path(folder, "received"), step
        self.log.touch()

    def __call__(self, rows):
        with self.log.open("a") as log:
            print(*record_keys(rows), file=log)
        self.step()
        return 1 / (1 + np.exp(-rows[:, 0] * rows[:, 1]))

    def received(self):
        return Counter(map(int, self.log.read_text().split()))


def replayed(ledger):
    return (ledger.to_frame().purpose == "replay").sum()


def ask(vendor, folder, rows=X[:BUDGET]):
    return QueryClient(vendor, BUDGET, folder / "ledger", batch_size=25).ask(rows)


def distill(vendor, folder):
    return aid.distill(vendor, X, budget=BUDGET, ledger=folder / "ledger").predict_proba(X)


def killed_at(point, delay, job, folder):
    """Run `job`, and die `delay` seconds after its `point`-th write, commit or call to the vendor."""
    steps, connect = itertools.count(1), sqlite3.connect

    def step(statement="COMMIT"):
        if statement.startswith(("INSERT", "UPDATE", "REPLACE", "COMMIT")) and next(steps) == point:
            threading.Timer(delay, die).start() if delay else die()

    def traced(*args, **kwargs):
        connection = connect(*args, **kwargs)
        connection.set_trace_callback(step)
        return connection

    sqlite3.connect = traced
    job(Vendor(folder, step), folder)


def in_children(*calls):
    children = [processes.Process(target=call[0], args=call[1:]) for call in calls]
    for child in children:
        child.start()
    for child in children:
        child.join()
    return [child.exitcode for child in children]


@pytest.mark.parametrize(
    ("job", "stride", "delay"),
    [
        (ask, 1, 0),
        pytest.param(ask, 2, 0.0002, marks=pytest.mark.slow),  # lands inside SQLite's own writes
        pytest.param(distill, 7, 0, marks=pytest.mark.slow),
    ],
)
def test_a_killed_run_resumes(tmp_path, job, stride, delay):
    expected = job(Vendor(tmp_path), tmp_path)
    for point in itertools.count(1, stride):
        (folder := tmp_path / str(point)).mkdir()
        (exit_code,) = in_children((killed_at, point, delay, job, folder))
        if exit_code == 0:
            break
        assert exit_code == -signal.SIGKILL
        vendor, ledger = Vendor(folder), aid.Ledger(folder / "ledger")
        assert set(vendor.received()) <= set(ledger.disclosed)
        answered = list(ledger.answers)

        assert np.allclose(job(vendor, folder), expected)
        received = vendor.received()
        assert len(received) == ledger.spent() == BUDGET
        assert sum(received[key] - 1 for key in answered) == replayed(ledger) <= 20
    assert point > 25


def with_room_for(size, folder):
    """Writes past `size` bytes fail, as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    try:
        QueryClient(ManyTargets(folder), 200, folder / "ledger", batch_size=40).ask(X[:200])
    except OSError as error:
        os._exit(3 if "Free some disk space" in str(error) else 4)


class ManyTargets(Vendor):
    def __call__(self, rows):
        return super().__call__(rows)[:, None] ** np.arange(1, 21)


def test_a_full_disk_loses_nothing_that_was_paid_for(tmp_path):
    progress = set()
    for size in range(10_000, 200_000, 9_000):
        (folder := tmp_path / str(size)).mkdir()
        assert in_children((with_room_for, size, folder)) in ([0], [3])
        vendor, ledger = ManyTargets(folder), aid.Ledger(folder / "ledger")
        assert set(vendor.received()) == set(ledger.answers)
        progress.add(len(ledger.answers))

        QueryClient(vendor, 200, ledger).ask(X[:200])
        assert vendor.received().total() == 200 + replayed(ledger)
    assert {0, 200} < progress and len(progress) > 4


def spend(first, barrier, folder):
    client = QueryClient(Vendor(folder), BUDGET, folder / "ledger")
    barrier.wait()
    with pytest.raises(BudgetExceeded):
        for start in range(first, 200, 2):
            client.ask(X[start : start + 2])


def together(job, barrier, folder):
    barrier.wait()
    np.save(folder / f"{os.getpid()}.npy", job(Vendor(folder), folder))


def test_two_processes_cannot_overspend(tmp_path):
    barrier = processes.Barrier(2)
    assert in_children((spend, 0, barrier, tmp_path), (spend, 20, barrier, tmp_path)) == [0, 0]
    received = Vendor(tmp_path).received()
    assert len(received) == BUDGET and set(received.values()) == {1}


def test_two_distillations_share_one_run(tmp_path):
    call = (together, distill, processes.Barrier(2), tmp_path)
    assert in_children(call, call) == [0, 0]
    received = Vendor(tmp_path).received()
    assert len(received) == BUDGET == received.total() - replayed(aid.Ledger(tmp_path / "ledger"))
    assert np.allclose(*map(np.load, tmp_path.glob("*.npy")))
