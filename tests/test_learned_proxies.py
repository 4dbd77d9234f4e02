"""L2X, knowledge distillation and DarkSight on awkward inputs, under budgets, and from a seed."""

import copy
import random

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from torch import nn

import aid_nb as aid
from aid_nb.blackbox.client import BudgetExceeded
from aid_nb.proxies.training import seeded

RNG = np.random.default_rng(0)
NUMBERS = RNG.normal(size=(200, 4))
PATIENTS = pd.DataFrame(
    {
        "mrn": [f"MRN{n:07}" for n in range(200)],
        "age": np.where(np.arange(200) % 9, 60 + 10 * NUMBERS[:, 0], np.nan),
        "ward": RNG.choice(["icu", "день", None], 200),
        "site": 3,
        "empty": np.nan,
        "admitted": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 900, 200), unit="D"),
    },
    index=np.arange(200)[::-1],
)


def risk(rows):
    return expit((rows["age"].fillna(60) - 60) / 4 + 2.0 * (rows["ward"] == "icu") - 1)


def classes(rows):
    return softmax(3 * np.asarray(rows)[:, :3], axis=1)


class Counting:
    def __init__(self, function):
        self.function, self.batches = function, []

    def __call__(self, rows):
        self.batches.append(rows)
        return self.function(rows)

    @property
    def rows(self):
        return sum(map(len, self.batches))


def student(n_logits):
    return nn.Sequential(nn.LazyLinear(16), nn.Dropout(0.1), nn.ReLU(), make(nn.Linear, 16, n_logits))


def make(layer, *sizes):
    with seeded(0):
        return layer(*sizes)


def l2x(black_box, n_logits=1, **options):
    return aid.L2X(black_box, **{"n_features": 2, "steps": 60, "learning_rate": 0.01, **options})


def pupil(black_box, n_logits=1, **options):
    defaults = {"student": student(n_logits), "steps": 120, "learning_rate": 0.03}
    return aid.KnowledgeDistillation(black_box, **defaults | options)


def darksight(black_box, n_logits=1, **options):
    return aid.DarkSight(black_box, **{"steps": 90, **options})


each_method = pytest.mark.parametrize("method", [l2x, pupil, darksight])


@each_method
def test_an_untidy_table_is_learned_and_its_identifier_stays_home(method):
    black_box = Counting(risk)
    proxy = method(black_box, id_column="mrn").fit(PATIENTS)
    reordered = PATIENTS.iloc[:, ::-1].assign(note="a new column")
    assert np.mean(proxy.predict(reordered) == (risk(PATIENTS) > 0.5)) > 0.85
    assert all(batch.dtypes.equals(PATIENTS.dtypes.drop("mrn")) for batch in black_box.batches)


@each_method
def test_a_seed_repeats_and_global_generators_are_untouched(method):
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002

    before = states()
    first, again, other = (
        method(classes, 3, random_state=seed, steps=9).fit(NUMBERS).predict_proba(NUMBERS[:5])
        for seed in (1, 1, 2)
    )
    assert states() == before
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert np.allclose(first.sum(axis=1), 1) and first.shape == (5, 3)


@each_method
def test_a_budget_holds_and_a_ledger_saves_a_second_payment(method, tmp_path):
    black_box = Counting(classes)
    proxies = [
        method(black_box, 3, budget=40, ledger=tmp_path / "ledger", steps=3).fit(NUMBERS) for _ in "ab"
    ]
    assert [proxy.queries for proxy in proxies] == [40, 0]
    assert black_box.rows <= 60 and len(np.unique(np.vstack(black_box.batches), axis=0)) == 40
    assert np.allclose(proxies[1].answers_, classes(NUMBERS[proxies[1].positions_]))


@each_method
@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, PATIENTS, "Nothing was sent"),
        ({"ignore": ["nope"]}, PATIENTS, "nope"),
        ({"steps": 0}, NUMBERS, "steps"),
        ({"learning_rate": -1}, NUMBERS, "learning_rate"),
        ({"budget": 2.5}, NUMBERS, "budget"),
        ({"random_state": None}, NUMBERS, "random_state"),
        ({"device": "abacus"}, NUMBERS, "device"),
        ({}, NUMBERS[:0], "no rows"),
    ],
)
def test_bad_input_costs_no_query(method, options, X, message):
    black_box = Counting(classes)
    with pytest.raises((ValueError, RuntimeError), match=message):
        method(black_box, 3, **options).fit(X)
    assert black_box.rows == 0


@each_method
def test_certain_and_constant_black_boxes_give_finite_answers(method):
    for black_box in (lambda rows: rows[:, 0] > 0, lambda rows: np.zeros(len(rows))):
        proxy = method(black_box).fit(NUMBERS)
        assert np.mean(proxy.predict(NUMBERS) == black_box(NUMBERS)) > 0.9
        assert np.isfinite(proxy.predict_proba(NUMBERS)).all()


@each_method
def test_a_classifier_keeps_its_labels(method):
    names = np.array(["low", "mid", "high"])[classes(NUMBERS).argmax(axis=1)]
    teacher = LogisticRegression().fit(NUMBERS, names)
    assert np.mean(method(teacher, 3).fit(NUMBERS).predict(NUMBERS) == teacher.predict(NUMBERS)) > 0.85


@pytest.mark.parametrize("method", [l2x, pupil])
def test_several_targets_get_a_column_each(method):
    proxy = method(lambda rows: expit(4 * rows[:, :2]), 2).fit(NUMBERS)
    assert np.mean(proxy.predict(NUMBERS) == (NUMBERS[:, :2] > 0)) > 0.9


def test_l2x_picks_only_codes_that_the_patient_has():
    codes = sparse.random_array((400, 60), density=0.06, random_state=0).tocsr().sign()
    proxy = l2x(lambda rows: expit(5 * rows[:, [7]].toarray() - 2), steps=150).fit(codes)
    selected, present = proxy.explain(codes).selected.to_numpy(), codes.toarray() > 0
    assert np.array_equal(selected.sum(axis=1), present.sum(axis=1).clip(max=2))
    assert not (selected & ~present).any() and selected[present[:, 7], 7].all()


def test_l2x_explains_odd_rows_under_the_users_names():
    proxy = l2x(risk, id_column="mrn", n_features=99).fit(PATIENTS)
    picked = proxy.explain(PATIENTS[:3].assign(age=[np.inf, np.nan, 70], ward="unseen")).to_frame()
    assert set(picked["row"]) == {199, 198, 197} and not {"site", "empty", "mrn"} & set(picked["feature"])
    by_position = l2x(lambda rows: expit(rows[:, 0]), ignore=["x0"], steps=3).fit(NUMBERS)
    assert list(by_position.explain(NUMBERS).scores) == ["x1", "x2", "x3"]


def test_the_users_student_is_not_changed():
    given = make(nn.Linear, 4, 3).double()
    before = copy.deepcopy(given.state_dict())
    aid.KnowledgeDistillation(classes, student=given, steps=5).fit(torch.tensor(NUMBERS))
    assert all(torch.equal(before[name], value) for name, value in given.state_dict().items())


def test_a_student_or_labels_that_do_not_fit_cost_little():
    black_box = Counting(classes)
    with pytest.raises(RuntimeError, match="shapes"):
        pupil(black_box, student=make(nn.Linear, 9, 3)).fit(NUMBERS)
    with pytest.raises(ValueError, match="finite numbers"):
        pupil(black_box, 3).fit(NUMBERS * np.nan)
    assert black_box.rows == 0
    with pytest.raises(ValueError, match="returns 5 logits"):
        pupil(black_box, 5).fit(NUMBERS)
    with pytest.raises(ValueError, match="y must hold"):
        pupil(black_box, 3).fit(NUMBERS, ["cat"] * 200)
    assert black_box.rows == 32


def test_labels_may_be_partial_and_reach_rows_beyond_the_budget():
    labels = np.where(np.arange(200) % 2, NUMBERS[:, 3] > 0, np.nan)
    proxy = pupil(lambda rows: np.full(len(rows), 0.5), 2, budget=20, soft_weight=0.2).fit(NUMBERS, labels)
    assert np.mean(proxy.predict(NUMBERS) == (NUMBERS[:, 3] > 0)) > 0.9


def test_text_and_grey_images_reach_the_student():
    texts = ["good", "очень good", "", "bad", "很 bad", "bad bad"]
    words = CountVectorizer().fit(texts)
    reader = pupil(lambda rows: [0.9 if "good" in row else 0.1 for row in rows], transform=words.transform)
    assert reader.fit(pd.Series(texts)).predict(["so good", ""]).tolist() == [1, 0]
    images = (RNG.random((60, 4, 4)) * 255).astype(np.uint8)
    viewer = pupil(lambda rows: rows[:, 0, 0] / 255, student=nn.Sequential(nn.Flatten(), student(1)), steps=3)
    assert viewer.fit(images).predict_proba(images).shape == (60, 2)


def test_darksight_counts_new_rows_against_its_budget_and_draws_any_name():
    sight = darksight(classes, budget=205, targets=["$a_{", "b", "c" * 200], steps=9).fit(NUMBERS)
    assert sight.transform(NUMBERS[:5] + 1).shape == (5, 2)
    with pytest.raises(BudgetExceeded):
        sight.transform(NUMBERS[:1] + 2)
    from matplotlib.figure import Figure

    sight.plot(Figure().subplots()).figure.draw_without_rendering()
    assert darksight(classes).fit(NUMBERS[:1]).agreement_ == 1


@each_method
def test_rows_without_an_answer_are_left_out(method):
    with pytest.warns(UserWarning, match="no answer"):
        proxy = method(lambda rows: np.where(rows[:, 1] > 1, np.nan, expit(4 * rows[:, 0]))).fit(NUMBERS)
    scored = NUMBERS[:, 1] <= 1
    assert np.array_equal(proxy.positions_, np.flatnonzero(scored))
    assert np.mean(proxy.predict(NUMBERS[scored]) == (NUMBERS[scored, 0] > 0)) > 0.9


@each_method
def test_a_proxy_decides_at_its_teachers_threshold(method):
    outcomes = np.where(NUMBERS[:, 0] + NUMBERS[::-1, 1] > 0, "yes", "no")
    teacher = FixedThresholdClassifier(LogisticRegression(), threshold=0.15).fit(NUMBERS, outcomes)
    assert np.mean(method(teacher).fit(NUMBERS).predict(NUMBERS) == teacher.predict(NUMBERS)) > 0.88


def test_l2x_can_pick_a_common_flag_that_is_off():
    flags = (NUMBERS > 0).astype(int)
    proxy = l2x(lambda rows: 0.1 + 0.8 * rows[:, 2], n_features=1).fit(flags)
    assert proxy.explain(flags).selected["x2"].all()


def test_a_student_with_an_embedding_gets_whole_numbers():
    codes = np.digitize(NUMBERS, [-1, 0, 1])
    reader = nn.Sequential(make(nn.Embedding, 4, 3), nn.Flatten(), student(1))
    proxy = pupil(lambda rows: 0.1 + 0.8 * (rows[:, 0] == 2), student=reader).fit(codes)
    assert np.array_equal(proxy.predict(codes), codes[:, 0] == 2)
