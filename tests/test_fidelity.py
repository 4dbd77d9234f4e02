"""The default method on small simulated vendors. Each ceiling fails when the part that it guards is taken out."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import aid_nb as aid
from aid_nb.experiments.tasks import make_task
from aid_nb.optimization import PairwiseFitter


def patients(n, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 6)), columns=list("abcdef"))
    return table.assign(lab=rng.lognormal(size=n), ward=rng.choice(["day", "icu", "medical"], n))


def vendor(X):
    curves = 2 * np.sin(1.5 * X.a) + np.log(X.lab) + np.abs(X.d)
    return expit(curves + 1.5 * X.b * X.c + 2 * (X.ward == "icu") * np.tanh(2 * X.e) - 2.5)


LATER = patients(20_000, seed=9)


def disagreement(**options):
    models = (aid.distill(vendor, patients(3000, seed), 150, holdout=0, **options) for seed in (0, 1))
    return np.mean([1 - model.score(LATER, vendor(LATER)) for model in models])


CEILING = 0.028


def test_the_default_keeps_its_fidelity():
    assert disagreement() < CEILING


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"surrogate": PairwiseFitter(rank=0)},
        {
            "surrogate": PairwiseFitter(
                label=lambda posterior, used, _: (posterior.data.asked[:, used], posterior.data.margins)
            )
        },
    ],
    ids=["no pairs", "no teacher"],
)
def test_the_ceiling_is_low_enough_to_notice_a_lost_part(options):
    assert disagreement(**options) > CEILING


def points(X):
    return sum(
        (X[name].round() >= cut).astype(int) for name, cut in zip("abcdef", [0, 1, 0, -1, 1, 2], strict=True)
    )


@pytest.mark.parametrize("threshold", [0.5, 0.1, 0.4999, 0.5001])
def test_a_points_score_on_or_beside_the_threshold_is_copied(threshold):
    def score(X):
        return expit(0.4 * (points(X) - 3)) if threshold > 0.1 else (points(X) + 1) / 40

    X, later = patients(3000, 0).round(), LATER.round()
    assert np.mean(np.abs(score(later) - threshold) < 1e-3) > 0.2
    model = aid.distill(score, X, 250, holdout=0, threshold=threshold)
    assert model.score(later, score(later)) > 0.99


@pytest.mark.parametrize(("intercept", "threshold"), [(-3, 0.5), (-4, 0.1), (1, 0.5)])
def test_the_papers_form_decides_as_the_vendor_does_for_a_patient_with_no_codes(intercept, threshold):
    codes = (np.random.default_rng(0).random((300, 6)) < 0.2).astype(int)
    risks = expit(codes @ [4, 3, -3, 0, 0, 1] + intercept)
    model = aid.Surrogate(surrogate="paper", threshold=threshold).fit(codes, risks)
    assert model.predict(np.zeros((1, 6)))[0] == (expit(intercept) >= threshold)


def test_a_new_threshold_is_the_one_that_is_used_and_saved(tmp_path):
    model = aid.distill(vendor, patients(500, 0), 60, sampler="random")
    certificate = model.certificate_
    model.set_params(threshold=0.1).save(tmp_path / "model")
    for each in model, aid.load(tmp_path / "model"):
        assert each.threshold == 0.1 and each.certificate_ is None
        assert np.array_equal(each.predict(LATER), each.risks(LATER)[:, 0] >= 0.1)
    assert model.set_params(threshold=0.5).certificate_ is certificate


def labs(n, seed):
    rng = np.random.default_rng(seed)
    X = patients(n, seed).assign(age=rng.integers(18, 95, n), pulse=rng.normal(85, 18, n))
    return X.assign(lab=X.lab.mask(rng.random(n) < 0.2))


def card(X):
    return (
        2 * (X.age >= 65)
        + (X.age >= 80)
        + (X.pulse > 110)
        + 2 * (X.lab >= 1.5)
        + (X.ward == "icu")
        + (X.a < -1)
    )


def tree(X):
    old, young = (
        np.where(X.lab > 1.3, np.where(X.pulse > 97, 0.8, 0.45), 0.2),
        np.where(X.ward == "icu", 0.6, 0.05),
    )
    return np.where(X.age > 70, np.where(X.a > 0, old, 0.3), young)


CARD = {"age", "pulse", "lab", "ward", "a"}
SIMPLE = {
    "points": lambda X: expit(0.6 * (card(X) - 4)),
    "points behind a table": lambda X: np.array([0.01, 0.02, 0.1, 0.2, 0.5, 0.55, 0.8, 0.9, 0.97])[card(X)],
    "logistic": lambda X: expit(
        X.age / 30 + X.pulse / 50 + X.lab.fillna(1) / 4 + (X.ward == "icu") - X.a - 5
    ),
    "tree": tree,
}


@pytest.mark.parametrize("kind", SIMPLE)
def test_a_simple_vendor_comes_back_with_its_own_columns(kind, tmp_path):
    aid.distill(SIMPLE[kind], labs(4000, 0), 300, holdout=0).save(tmp_path / "model")
    model, later = aid.load(tmp_path / "model"), labs(20_000, 1)
    assert model.provenance_["teacher"] == "exact" and set(model.rationale().feature) == CARD
    assert model.score(later, SIMPLE[kind](later)) > 0.998 and model.pairs().empty == (kind != "tree")
    why = model.explain(later)
    assert np.allclose(why.base_value + why.values.sum(axis=1), model.decision_function(later), atol=1e-9)


def test_a_logistic_vendor_comes_back_as_its_coefficients():
    X = np.random.default_rng(0).normal(size=(2000, 70))
    weights = np.append(np.random.default_rng(1).normal(size=60) / 4, np.zeros(10))
    model = aid.distill(lambda rows: expit(rows @ weights - 1), X, 150, holdout=0)
    assert np.allclose(
        np.diff(model.decision_function(np.vstack([0 * X[0], np.tri(70)]))), weights, atol=1e-4
    )


def test_a_few_columns_are_found_among_hundreds():
    X, later = np.random.default_rng(0).normal(size=(2, 2000, 320))

    def box(x):
        return expit(2 * x[:, 5] * x[:, 50] + x[:, 100] + np.sin(2 * x[:, 300]) - 1)

    model = aid.distill(box, X, 250, holdout=0, sampler="random")
    assert (
        set(model.rationale().feature) == {"x5", "x50", "x100", "x300"}
        and model.score(later, box(later)) > 0.98
    )


def test_triples_appear_only_where_the_answers_demand_them():
    X, later = np.random.default_rng(0).normal(size=(2, 2000, 5))
    for order, box in enumerate(
        [lambda x: np.sin(2 * x[:, :3]).sum(axis=1), lambda x: 3 * x[:, :3].prod(axis=1)]
    ):
        model = aid.Surrogate().fit(X[:300], expit(box(X[:300]) - 1))
        assert len(model.form_.effects[0].higher) == order
        assert model.score(later, expit(box(later) - 1)) > 0.98


@pytest.mark.parametrize("seed", range(4))
def test_no_exact_model_is_claimed_for_random_answers(seed):
    rng = np.random.default_rng(seed)
    n = [30, 60, 120, 240][seed]
    for answers in rng.random(n), rng.random(n).round(1), rng.random(n) < 0.3:
        model = aid.Surrogate().fit(labs(n, seed), answers)
        assert model.provenance_["teacher"] != "exact"


@pytest.mark.slow
@pytest.mark.real_data
def test_decisions_alone_lose_no_column_that_matters():
    task = make_task("adult", "forest", pool_size=2000)
    model = aid.distill(task.black_box.predict, task.pool, 500, holdout=0)
    assert model.score(task.test, task.black_box.predict(task.test)) > 0.97
