"""Each corrected statement holds on inputs that Hypothesis picks to break it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from scipy.special import logit

from aid_nb import theory
from aid_nb.method.bounds import holdout_size, upper_bound
from benchmarks.certificate import simulate

seeded = settings(derandomize=True, deadline=None, database=None)
risk = st.floats(1e-9, 1 - 1e-9)
ROUNDING = 1e-9


def populations(n_models):
    return arrays(float, st.tuples(st.just(n_models), st.integers(1, 20)), elements=risk)


@seeded
@given(risk, risk)
def test_lemma_1_holds_in_both_directions(p, q):
    bound = theory.divergence_bound(logit(q) - logit(p))
    assert max(theory.divergence(p, q), theory.divergence(q, p)) <= bound + ROUNDING


@seeded
@given(st.integers(1, 500), risk, st.floats(0.001, 0.5))
def test_lemma_2_holds_for_coins(n, rate, delta):
    heads = np.arange(n + 1)
    strays = np.abs(heads / n - rate) > theory.hoeffding_radius(n, delta)
    assert stats.binom.pmf(heads[strays], n, rate).sum() <= delta


@seeded
@given(arrays(float, (2, 2), elements=risk), risk, st.integers(1, 100))
def test_theorem_1_fails_at_most_delta_of_the_time(models, share, n):
    # With two kinds of patient, every possible holdout can be listed with its probability.
    p, q = models
    truth = theory.divergence(np.clip(p, 0.1, 0.9), q) @ [1 - share, share]
    holdouts = (np.arange(n)[:, None] < np.arange(n + 1)).astype(int)
    fails = theory.quality_bound(p[holdouts], q[holdouts], clip=0.1) < truth
    assert stats.binom.pmf(np.flatnonzero(fails), n, share).sum() <= 0.05


@seeded
@given(risk, risk, risk)
def test_lemma_3_different_decisions_need_divergence(a, b, c):
    low, threshold, high = sorted([a, b, c])
    for p, q in [(low, high), (high, low)]:
        assert theory.divergence(p, q) >= theory.safe_divergence(p, threshold) - ROUNDING


@seeded
@given(populations(2), risk)
def test_theorem_2_bounds_disagreement(models, threshold):
    p, q = models
    bound = theory.margin_bound(p, theory.distillation_quality(p, q) + ROUNDING, threshold)
    assert np.mean((p >= threshold) != (q >= threshold)) <= bound


@seeded
@given(populations(5), st.floats(0.001, 1), risk)
def test_lemma_4_and_theorem_3_bound_any_sequence_of_fits(models, zeta, threshold):
    p, *fits = models
    divergences = [theory.divergence(p, q) for q in fits]
    regions = [values > zeta for values in divergences]
    steps = list(zip(regions, regions[1:], divergences[1:], strict=False))
    shrinkage = max(after[old].mean() / zeta if old.any() else 0 for old, _, after in steps)
    broken = max(np.mean(new & ~old) for old, new, _ in steps)
    bound = theory.region_bound(regions[0].mean(), shrinkage, broken, rounds=len(steps)) + ROUNDING
    assert regions[-1].mean() <= bound
    near = np.mean(theory.safe_divergence(p, threshold) <= zeta)
    assert np.mean((p >= threshold) != (fits[-1] >= threshold)) <= near + bound


@seeded
@given(st.floats(1e-6, 0.5), st.floats(0, 1))
def test_psi_is_below_a_third_of_a_small_error(nu, share):
    assert theory.printed_psi(share * nu, nu) <= share * nu / 3


@seeded
@given(st.integers(1, 1000), risk, st.floats(0.5, 0.999))
def test_exact_bound_fails_no_more_often_than_stated(n, rate, confidence):
    errors = np.arange(n + 1)
    fails = upper_bound(errors, n, confidence) < rate
    assert stats.binom.pmf(errors[fails], n, rate).sum() <= 1 - confidence + ROUNDING


@seeded
@given(st.floats(0.8, 0.99), st.floats(0, 0.6), st.integers(1, 11))
def test_planned_holdout_has_its_power(agreement, share, n_targets):
    rate = share * (1 - agreement)
    n = holdout_size(agreement, rate, n_targets=n_targets)
    errors = np.arange(n + 1)
    certified = upper_bound(errors, n, 1 - 0.05 / n_targets) <= 1 - agreement + ROUNDING
    assert stats.binom.cdf(errors[certified].max(), n, rate) ** n_targets >= 0.8 - ROUNDING


@pytest.mark.parametrize(
    "case",
    [
        "after active sampling",
        "each row 3 times",
        "frequent patients are harder, with id_column",
        "150 patients of 12 stays",
    ],
)
def test_certificate_survives_what_breaks_a_careless_holdout(case):
    result = simulate(case, draws=40)
    assert result["fails"] <= stats.binom.ppf(0.999, 40, 0.05) / 40 < 0.5 < result["shortcut_fails"]
