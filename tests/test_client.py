"""The client under black boxes of every kind, and under their faults."""

import traceback

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from aid_nb.blackbox.client import BudgetExceeded, QueryClient
from aid_nb.blackbox.ledger import Ledger, LedgerError
from aid_nb.blackbox.replies import ReplyError

X = np.random.default_rng(0).normal(size=(60, 3))
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


class Hosted:
    hosted, batch_size, version = True, 10, "1"

    def __init__(self, identity="http://127.0.0.1/model"):
        self.identity, self.batches = identity, []

    def __call__(self, rows):
        self.batches.append(len(rows))
        return 1 / (1 + np.exp(-rows[:, 0]))


@seeded
@given(
    calls=st.lists(st.lists(st.integers(0, 30), min_size=1, max_size=25), max_size=6),
    budget=st.integers(0, 30),
    batch_size=st.integers(1, 8),
    with_ledger=st.booleans(),
)
def test_no_record_is_paid_twice_or_past_the_budget(calls, budget, batch_size, with_ledger):
    sent = []

    def black_box(rows):
        sent.extend(rows[:, 0])
        return rows[:, 0] / 30

    client = QueryClient(black_box, budget, Ledger() if with_ledger else None, batch_size=batch_size)
    for call in calls:
        rows = np.array(call)[:, None]
        if len(set(sent) | set(call)) > budget:
            with pytest.raises(BudgetExceeded):
                client.ask(rows)
        else:
            assert np.array_equal(client.ask(rows), rows / 30)
        assert len(sent) == len(set(sent)) == client.spent <= budget


@seeded
@given(k=st.integers(2, 8), decimals=st.integers(1, 6), batch_size=st.integers(1, 9), classes=st.booleans())
def test_the_task_depends_on_neither_batches_nor_rounding(k, decimals, batch_size, classes):
    rng = np.random.default_rng(k)
    scores = rng.dirichlet(np.ones(k), 40)
    if not classes:
        scores[1:] = rng.random((39, k))  # the first row sums to 1 by accident
    client = QueryClient(lambda rows: scores[rows[:, 0]].round(decimals), 40, batch_size=batch_size)
    client.ask(np.arange(30)[:, None])
    expected = "multilabel" if not classes else "binary" if k == 2 else "multiclass"
    for row in range(30, 40):
        assert client.ask(np.array([[row]])).shape == (1, 1 if expected == "binary" else k)
        assert client.task == expected


def test_a_wrong_guess_of_the_task_costs_nothing():
    scores, ledger = np.array([[0.0, 1.0], [1.0, 1.0]]), Ledger()
    client = QueryClient(lambda rows: scores[rows[:, 0]], ledger=ledger)
    client.ask(np.array([[0]]))
    with pytest.raises(ReplyError, match='task="multilabel"'):
        client.ask(np.array([[1]]))
    assert np.array_equal(
        QueryClient(None, ledger=ledger, task="multilabel").ask(np.array([[0], [1]])), scores
    )


def test_fitted_classifiers_name_their_targets():
    grades = np.array(["high", "low", "middle"])[X.argmax(axis=1)]
    classifier = LogisticRegression().fit(X, grades)
    client = QueryClient(classifier)
    assert np.allclose(client.ask(X), classifier.predict_proba(X))
    assert (client.task, client.targets) == ("multiclass", ["high", "low", "middle"])
    assert np.array_equal(client.labels(X), classifier.predict(X))
    assert np.array_equal(QueryClient(classifier.predict, 60).labels(X), classifier.predict(X))

    assert np.array_equal(
        QueryClient(classifier.predict).ask(X).argmax(axis=1), classifier.predict_proba(X).argmax(axis=1)
    )

    forest = RandomForestClassifier(5, random_state=0).fit(X, X > 0)
    client = QueryClient(forest)
    assert np.array_equal(client.ask(X[:3]), np.array(forest.predict_proba(X[:3]))[:, :, 1].T)
    assert client.task == "multilabel"


def test_a_torch_module_is_asked_in_evaluation_mode_and_left_as_it_was():
    import torch

    module = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(3, 1), torch.nn.Sigmoid())
    risks = QueryClient(module, 60, Ledger()).ask(pd.DataFrame(X))
    assert module.training
    assert np.allclose(risks, module.eval()(torch.tensor(X).float()).detach(), atol=1e-6)


def test_named_columns_are_matched_across_batches():
    def black_box(rows):
        reply = pd.DataFrame({"death": np.full(len(rows), 0.1), "sepsis": 0.6})
        return reply if len(rows) > 1 else reply[["sepsis", "death"]]

    client = QueryClient(black_box, batch_size=2)
    assert client.ask(X[:3]).tolist() == [[0.1, 0.6]] * 3 and client.targets == ["death", "sepsis"]


@pytest.mark.parametrize(
    "black_box",
    [
        lambda rows: rows.astype(float),
        lambda rows: rows.town,
        lambda rows: rows,
        lambda rows: {}[rows.town[0]],
        lambda rows: open(rows.town[0]),  # noqa: SIM115
        lambda rows: int(f"row {rows.lactate.round(1)[0]}"),
    ],
)
def test_errors_never_repeat_a_record(black_box):
    rows = pd.DataFrame({"town": ["Ottoville", "Ottoville"], "lactate": [7.3141, 7.3142]})
    with pytest.raises(Exception, match="black box|reply") as caught:
        QueryClient(black_box, 5, Ledger()).ask(rows)
    logged = "".join(traceback.format_exception(caught.value))
    assert "Ottoville" not in logged and "7.3" not in logged


def test_a_harmless_error_passes_unchanged():
    def offline(rows):
        raise ConnectionError("the licence server is down")

    with pytest.raises(ConnectionError, match="licence server"):
        QueryClient(offline).ask(X)


def test_a_hosted_model_needs_a_budget_and_a_ledger_on_disk(tmp_path):
    for options in ({}, {"budget": 5}, {"budget": 5, "ledger": Ledger()}, {"ledger": tmp_path / "a"}):
        with pytest.raises(ValueError, match="ledger on disk"):
            QueryClient(Hosted(), **options)
    QueryClient(hosted := Hosted(), 60, tmp_path / "a", batch_size=50).ask(X)
    assert max(hosted.batches) == 10


def test_another_model_or_version_is_refused(tmp_path):
    QueryClient(Hosted(), 60, tmp_path / "a").ask(X[:20])
    with pytest.raises(LedgerError, match="another black box"):
        QueryClient(Hosted("http://127.0.0.1/other"), 60, tmp_path / "a")

    Ledger(tmp_path / "a").vouch()
    moved = Hosted("http://127.0.0.1/other")
    moved.version = "2"
    with pytest.raises(LedgerError, match="version changed from 1 to 2"):
        QueryClient(moved, 60, tmp_path / "a").ask(X)
    assert len(Ledger(tmp_path / "a").answers) == 20


def test_a_wrapper_may_be_mended_after_a_failure_but_the_model_may_not_change():
    first, second = (LogisticRegression(C=strength).fit(X, X[:, 0] > 0) for strength in (1, 2))
    ledger = Ledger()
    with pytest.raises(ReplyError, match="got 43 rows"):
        QueryClient(lambda rows: first.predict_proba(rows[:17]), 60, ledger).ask(X)
    with pytest.raises(LedgerError, match="has changed"):
        QueryClient(second, 60, ledger).ask(X)
    QueryClient(first, 60, ledger).ask(X)
    assert ledger.spent() == len(ledger.answers) == 60
