"""Tables, plots, reports and updates for vendors that are copied exactly, or that read few, no or very many columns."""

from functools import cache
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit
from sklearn.metrics import log_loss

import aid_nb as aid
from aid_nb.cli.main import main

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": rng.integers(20, 95, 3000),
        "lactate": rng.lognormal(0.5, 0.5, 3000),
        "pulse": rng.normal(85, 15, 3000),
        "ward": rng.choice(["day", "general", "icu"], 3000),
        "sex": rng.choice(["F", "M"], 3000),
        "sodium": rng.normal(140, 4, 3000),
    }
)
OLD, ICU, HIGH, FAST = X.age >= 65, X.ward == "icu", X.lactate >= 2, X.pulse > 90
RISKS = {
    "logistic": expit(0.04 * (X.age - 65) + 0.5 * X.lactate + ICU - 1.5),
    "points": expit(OLD + HIGH * 1.0 + 0.5 * (X.lactate >= 3) + 0.7 * FAST - 2),
    "tree": pd.Series(
        np.select([OLD & HIGH & ICU & FAST, OLD & HIGH & ICU, OLD & HIGH, OLD], [0.9, 0.6, 0.4, 0.2], 0.1)
    ),
    "one column": expit((X.age - 65) / 10),
    "constant": pd.Series(np.full(len(X), 0.3)),
}


@cache
def copy_of(vendor):
    return aid.Surrogate(targets=["death"]).fit(X[:800], RISKS[vendor][:800])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def outcomes(log_odds):
    return (np.random.default_rng(1).random(len(X)) < expit(log_odds)).astype(int)


def test_a_points_score_reads_as_its_steps():
    model = copy_of("points")
    table = model.effect("lactate")[:-1]
    assert list(table["range"].unique()) == ["< 2", "≥ 2, < 3", "≥ 3"] and len(table) == 6
    assert list(model.effect("age")["range"][:-1].unique()) == ["≤ 64", "≥ 65"]
    assert table.share.sum() == pytest.approx(1) and table.share @ table.effect == pytest.approx(0, abs=1e-6)
    why = model.explain(X)
    read = np.interp(X.lactate, table.value.astype(float), table.effect)
    assert np.allclose(read, why.values[:, why.feature_names.index("lactate")])

    x, effect = aid.plot_effect(model, "lactate").lines[1].get_data()
    jumps = np.abs(np.diff(effect)) > 1e-6
    assert np.allclose(x[:-1][jumps], [2, 3]) and np.allclose(x[1:][jumps], [2, 3])


@pytest.mark.parametrize("column", ["age", "lactate"])
def test_a_line_is_shown_where_the_patients_are(column):
    model, margin = copy_of("logistic"), 0.3 * np.ptp(X[column])
    shown = [
        *model.effect(column).value[:-1],
        *model.pair_effect(column, "ward").index[:-1],
        *aid.plot_effect(model, column).get_xlim(),
    ]
    assert np.mean(X[column] > shown[-1]) < 0.02 and shown[-1] < X[column].max() * 1.05
    assert X[column].min() - margin < min(shown) and max(shown) < X[column].max() + margin


def test_triples_have_the_spread_of_their_own_effect():
    flags = pd.DataFrame(list(product([-1, 1], repeat=4)) * 30, columns=list("abcd"))
    model = aid.Surrogate().fit(flags, expit(flags.eval("0.5 * a * b * c + 0.3 * a + 0.9 * b + 2 * c")))
    (triple,) = model.triples().itertuples(index=False)
    assert triple == ("a", "b", "c", pytest.approx(0.5, abs=1e-3)) and model.pairs().empty
    assert copy_of("logistic").triples().empty and copy_of("constant").triples().empty


@pytest.mark.parametrize("vendor", RISKS)
def test_every_display_works(vendor, tmp_path):
    model, together = copy_of(vendor), vendor == "tree"
    assert "sodium" not in set(model.rationale().feature) and "death" in repr(model)
    assert not aid.plot_effect(model, "sodium").lines[1].get_ydata().any()
    assert aid.plot_pair(model).get_title().startswith("Pair" if together else "No pair")
    for names in (["sodium"], ["age", "sex"]):
        assert aid.plot_pair(model, *names).get_title().startswith("No pair")
    aid.plot_rationale(model), aid.plot_bars(model.explain(X[:50])), aid.plot_waterfall(model.explain(X[:1]))
    assert len(model.local_rationale(X[:5])) == 5

    audit = aid.audit(model, X[:600], by="sex")
    assert "may still use it" in audit.reliance.note[0] and "not assessed" in repr(audit)
    page = aid.report(model, X[:600], tmp_path / "report.html", by="sex", patients=[0]).read_text("utf-8")
    assert ("act together" in page) == ("age × lactate × ward" in page) == together
    assert ("No column moves" in page) == (vendor == "constant")

    model.save(tmp_path / "model.aid")
    assert "Rationale for death" in CliRunner().invoke(main, ["explain", str(tmp_path / "model.aid")]).output


def test_a_long_rationale_shows_its_top_and_sums_the_rest(tmp_path):
    wide = pd.DataFrame(np.random.default_rng(0).random((500, 150)) < 0.4).add_prefix("code ")
    model = aid.Surrogate().fit(wide, expit(wide @ np.resize([0.2, -0.21], 150)))
    total = model.rationale().importance.sum()
    bars = aid.plot_rationale(model).patches
    assert len(bars) == 21 and sum(bar.get_width() for bar in bars) == pytest.approx(total)
    assert "147 more (98%)" in repr(model)
    page = aid.report(model, wide, tmp_path / "report.html").read_text("utf-8")
    assert page.count('class="bar"') == 20 and "Also, with 86." in page
    model.save(tmp_path / "model.aid")
    assert "140 more" in CliRunner().invoke(main, ["explain", str(tmp_path / "model.aid")]).output


@pytest.mark.parametrize("vendor", RISKS)
def test_outcomes_bring_in_a_column_that_the_vendor_ignores(vendor):
    model = copy_of(vendor)
    truth = model.decision_function(X) + 0.2 * (X.sodium - 140)
    y = outcomes(truth)
    adapted = aid.customize(model, X[:1000], y[:1000])
    assert log_loss(y[1000:], adapted.risks(X[1000:])) < log_loss(y[1000:], expit(truth[1000:])) + 0.015
    assert "sodium" in set(adapted.rationale().feature)
    assert aid.audit(adapted, X[:300], by="sodium").reliance.status[0] == "in the rationale"
    assert np.allclose(adapted.explain(X).scores, adapted.decision_function(X))


def test_many_small_effects_enter_together_and_noise_does_not():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(len(X), 16))).add_prefix("lab ")
    model = aid.Surrogate().fit(wide[:200], expit(wide["lab 0"][:200]))
    for size, lengths in [(0.15, [16]), (0, range(1, 9))]:
        y = outcomes(wide["lab 0"] + size * wide.iloc[:, 1:].sum(axis=1))
        assert len(aid.customize(model, wide[:1000], y[:1000], rung="revision").rationale()) in lengths


def test_edits_hold_for_a_column_that_the_vendor_ignores():
    model = copy_of("logistic")
    y = outcomes(model.decision_function(X) + np.abs(X.sodium - 138) / 3 - 1)[:1000]

    def customized(start=model, table=X, **options):
        return aid.customize(start, table[:1000], y, **options)

    def uses(adapted, column="sodium"):
        return column in set(adapted.rationale().feature)

    assert uses(customized(rung="revision")) and not uses(customized(rung="recalibration"))
    assert uses(customized(table=X.assign(bed=X.index % 7), rung="extension"))
    assert uses(customized(add="sex", rung="intercept"), "sex")
    rising = customized(monotone={"sodium": "increasing"})
    assert uses(rising) and np.all(rising.risks(X.assign(sodium=X.sodium + 1)) >= rising.risks(X) - 1e-12)
    dropped = customized(drop="sodium", rung="revision")
    assert not uses(dropped) and not uses(customized(dropped, rung="revision"))

    numbers = X[["age", "sodium"]].to_numpy()  # an array keeps a dropped column in its place
    dropped = customized(aid.Surrogate().fit(numbers, RISKS["one column"]), numbers, drop="x1")
    assert not uses(customized(dropped, numbers, rung="revision"), "x1")
