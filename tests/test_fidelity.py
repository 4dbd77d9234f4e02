"""The default method on small simulated vendors. Each ceiling fails when the part that it guards is taken out."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import aid_nb as aid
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
