"""The ledger's file when it is damaged, on an old SQLite and on emulated Windows; and what it reports."""

import sqlite3
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

from aid_nb.blackbox import database
from aid_nb.blackbox.client import QueryClient
from aid_nb.blackbox.ledger import Ledger, LedgerError

X = np.random.default_rng(0).random((300, 2))


def vendor(rows):
    return rows[:, 0]


def test_a_ledger_cut_at_any_length_is_refused_and_left_as_it_is(tmp_path):
    QueryClient(vendor, 300, tmp_path / "whole", batch_size=100).ask(X)
    whole, cut = (tmp_path / "whole").read_bytes(), tmp_path / "cut"
    around_pages = (page + offset for page in range(4096, len(whole), 4096) for offset in (-1, 0, 1))
    for length in {*range(130), *around_pages, *range(0, len(whole), 331), len(whole) - 1}:
        cut.write_bytes(whole[:length])
        with pytest.raises(LedgerError, match="cut short"):
            Ledger(cut)
        assert cut.read_bytes() == whole[:length]


def test_no_statement_needs_a_recent_sqlite(tmp_path, monkeypatch):
    statements, connect = [], sqlite3.connect

    def traced(*args, **kwargs):
        connection = connect(*args, **kwargs)
        connection.set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    QueryClient(vendor, 300, tmp_path / "ledger").ask(X)
    assert statements and not [each for each in statements if "RETURNING" in each or "ON CONFLICT" in each]


def test_on_emulated_windows_only_the_owner_is_granted_access(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(database, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(subprocess, "run", lambda command, **_: commands.append(command))
    path = Ledger(tmp_path / "ledger").path
    assert [command[1] for command in commands] == [str(path), f"{path}-journal"]
    assert all(command[2:] == ["/inheritance:r", "/grant:r", "*S-1-3-4:F"] for command in commands)

    def refuse(command, **_):
        raise subprocess.CalledProcessError(1, command)

    monkeypatch.setattr(subprocess, "run", refuse)
    with pytest.warns(match="can read the ledger"):
        assert QueryClient(vendor, 300, path).ask(X).shape == (300, 1)


def test_the_disclosure_covers_every_purpose():
    ledger = Ledger()
    QueryClient(vendor, 5, ledger, purpose="distill", fields=["age", "sex, at birth"]).ask(X[:5])
    QueryClient(vendor, 5, ledger, fields=["age", "hiv"]).ask(X[5:8])
    facts = ledger.disclosure()
    assert (facts.fields, facts.purposes) == (["age", "sex, at birth", "hiv"], ["distill", "explain"])
    assert (facts.records, facts.sendings, facts.destinations) == (8, 8, ["Python object vendor"])
    assert (facts.first, facts.last) == tuple(ledger.to_frame().sent_at.agg(["min", "max"]))


def test_withdrawn_answers_are_forgotten_by_every_connection_but_stay_disclosed(tmp_path):
    ledger, other = Ledger(tmp_path / "ledger"), Ledger(tmp_path / "ledger")
    QueryClient(lambda rows: np.where(rows > 0.8, -1, rows), 30, ledger).ask(X[:30], gaps=True)
    assert other.about()["width"] == 2 and other.declined
    latest = ledger.withdraw()
    assert 0 < latest < 14 and len(other.answers) + len(other.declined) == 17
    ledger.withdraw(ledger.disclosed)
    assert (other.answers, other.declined, other.about(), other.spent()) == ({}, set(), {}, 30)
    assert np.array_equal(QueryClient(vendor, 30, other).ask(X[:30]), X[:30, :1])
