"""Audits, reports, plots, subtypes and customized models count patients, however many rows one of them has."""

import html
import json
import re
from base64 import b64decode
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import aid_nb as aid

FIXTURES = Path(__file__).parent / "fixtures"
FLAGS = [f"flag {j}" for j in range(6)]
SECRETS = "Tigrinya|leprosy"


def visits(n=600, frequent=26):
    """Simulated visits. The first are all one patient's, who is far the oldest and alone in a language and a code."""
    rng, one = np.random.default_rng(0), np.arange(n) < frequent
    kind = rng.integers(2, size=n)
    flags = rng.random((n, 6)) < np.where(np.arange(6) // 3 == kind[:, None], 0.9, 0.05)
    return pd.DataFrame(flags, columns=FLAGS).assign(
        mrn=np.where(one, 0, np.arange(n)),
        age=np.where(one, 117, rng.integers(20, 80, n)),
        language=np.where(one, "Tigrinya", rng.choice(["English", "Spanish", "Urdu"], n, p=[0.5, 0.3, 0.2])),
        leprosy=one,
    )


def vendor(rows):
    spoken = rows["language"].map({"Tigrinya": 3, "Spanish": 1}).fillna(0)
    return expit((rows["age"] - 60) / 25 + spoken - 4 * rows["leprosy"] + rows[FLAGS].sum(axis=1) - 3)


@cache
def model_of(release):
    if release == "first":  # distilled from visits() by the release that counted rows
        return aid.load(FIXTURES / "format_1_frequent.aid")
    options = {"id_column": "mrn", "sampler": "random", "holdout": 0.4, "progress": False}
    return aid.distill(vendor, visits(), budget=150, **options)


RELEASES = pytest.mark.parametrize("release", ["first", "present"])


def report_text(model, X, folder, **options):
    """The page's words, with those inside its figures."""
    page = aid.report(model, X, folder / "r.html", **options).read_text(encoding="utf-8")
    page = re.sub(r"base64,([\w+/=]+)", lambda found: b64decode(found[1]).decode(), page)
    return html.unescape(page)


def test_the_first_release_did_store_that_patient():
    model = model_of("first")
    assert "leprosy" in set(model.rationale().feature) and "Tigrinya" in set(model.effect("language").value)


@RELEASES
def test_a_report_names_nothing_of_one_patient(release, tmp_path):
    X = visits()
    y = np.random.default_rng(1).random(len(X)) < vendor(X)
    text = report_text(model_of(release), X, tmp_path, by=["language"], y=y)
    assert not re.search(SECRETS, text) and not re.search(r">(100|110|120)</text>", text)
    assert "language: English" in text and "Holds no patient-level data" in text
    assert "language: Urdu" not in text  # its size would give the rest away


@RELEASES
def test_plots_show_nothing_of_one_patient(release):
    model = model_of(release)
    plots = [aid.plot_rationale, lambda model, ax: aid.plot_effect(model, "language", ax=ax)]
    plots.append(lambda model, ax: aid.plot_pair(model, "age", "language", ax=ax))
    for plot in plots:
        ax = plot(model, ax=Figure().subplots())
        labels = " ".join(label.get_text() for label in [*ax.get_xticklabels(), *ax.get_yticklabels()])
        assert not re.search(f"{SECRETS}|117", labels) and re.search("age|English", labels)
    assert 70 < aid.plot_effect(model, "age", ax=Figure().subplots()).get_xlim()[1] < 90
    with pytest.raises(ValueError, match="leprosy"):
        aid.plot_effect(model, "leprosy", ax=Figure().subplots())


def test_one_patient_is_no_group_of_an_audit_and_no_bin_of_a_plot():
    model, X = model_of("present"), visits()
    y = np.random.default_rng(1).random(len(X)) < vendor(X)
    result = aid.audit(model, X, by=["language", "age"], y=y)
    assert not any(table.to_csv().count("Tigrinya") for table in result.tables.values())
    assert result.scores["patients"].min() >= 11 and "fewer than 11 patients are left out" in repr(result)
    ax = aid.plot_calibration(model, X, y, by="language", ax=Figure().subplots())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["English", "Spanish", "Urdu"]


@pytest.mark.parametrize("job", ["audit", "report", "subtype", "customize", "plot_calibration"])
def test_patients_that_cannot_be_counted_are_refused(job, tmp_path):
    X = visits().drop(columns="mrn")
    more = {"audit": ["language"], "report": [tmp_path / "r.html"], "subtype": []}.get(job, [X["age"] > 60])
    with pytest.raises(ValueError, match="X lacks 'mrn'"):
        getattr(aid, job)(model_of("present"), X, *more)


def test_a_table_needs_no_ids_if_the_distilled_one_had_a_row_for_each_patient():
    X = visits(frequent=1)
    model = aid.distill(vendor, X, budget=40, id_column="mrn", sampler="random", progress=False)
    assert aid.audit(model, X.drop(columns="mrn"), by="language").scores["patients"][0] == len(X)


@RELEASES
@pytest.mark.parametrize("n_subtypes", [None, 3])
def test_one_patient_is_no_subtype_and_sets_nothing_in_the_rule(release, n_subtypes, tmp_path):
    X = visits(frequent=80)
    found = aid.subtype(model_of(release), X, n_subtypes=n_subtypes)
    assert X.groupby(found.labels)["mrn"].nunique().min() >= 11 and found.n_subtypes > 1
    assert found.summary()["patients"].sum() == X["mrn"].nunique()
    found.save(tmp_path / "rule.json")
    assert not re.search(SECRETS, (tmp_path / "rule.json").read_text() + repr(found))
    rule = json.loads((tmp_path / "rule.json").read_text())
    assert np.all(rule["limits"][1] <= found.contributions[80:].max() + 0.01)
    assert np.all(rule["limits"][0] >= found.contributions[80:].min() - 0.01)


def test_a_rule_of_the_first_release_assigns_as_it_did():
    rule = aid.load_subtypes(FIXTURES / "format_1_subtypes.json", model_of("first"))
    assert (
        "".join(map(str, rule.assign(visits())[::10]))
        == "222010010110000101001111010111101101000100110011011100111111"
    )


def test_one_patients_outcomes_teach_a_customized_model_nothing_about_their_label():
    X, model = visits(), model_of("first")  # it has an effect for that label, and one for that code
    X["ward"] = np.where(X["mrn"] == 0, "isolation", np.resize(["east", "west"], len(X)))
    y = np.random.default_rng(1).random(len(X)) < vendor(X)
    y[X["mrn"] == 0] = False  # the vendor expects otherwise, so these rows pull hard
    fit = aid.customize(model, X, y, add="ward", rung="revision")
    assert "isolation" not in set(fit.effect("ward").value)
    # The slope scales every effect. Beyond that, the code's is as it was.
    slope = aid.customize(model, X, y, rung="recalibration").effect("leprosy").effect.diff()[1]
    assert fit.effect("leprosy").effect.diff()[1] == pytest.approx(slope, rel=0.25)
    with pytest.raises(ValueError, match="20 patients or more, got 15"):
        aid.customize(model, X[:40], np.arange(40) % 2)
