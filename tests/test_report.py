"""The audit and the report on every kind of model and table, and the report in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit, softmax

import aid_nb as aid
from aid_nb.blackbox.client import QueryClient
from aid_nb.blackbox.ledger import LedgerError

MARKUP = "<img src=x onerror=\"document.title='ran'\"> & {{ 7 * 7 }} $x^$"
LONG = "Diabetes mellitus with hyperosmolarity, type II or unspecified type, not stated as uncontrolled " * 2
N = 1200
QUICK = {"budget": 120, "holdout": 0.6, "sampler": "random", "progress": False}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "patient": [f"P{number:05}" for number in rng.integers(0, 700, N)],
            MARKUP: rng.normal(size=N),
            LONG: rng.random(N) < 0.3,
            "W" * 150: rng.choice(["女性", MARKUP], N),
        }
    )


def log_odds(rows):
    return 2 * rows[MARKUP] + rows[LONG] - (rows["W" * 150] == MARKUP)


def vendor(rows):
    return expit(log_odds(rows))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


@pytest.fixture(scope="module")
def model(table, folder):
    allowed = list(table)[1:]
    options = {"id_column": "patient", "allow": allowed, "targets": [MARKUP], "ledger": folder / "ledger"}
    return aid.distill(vendor, table, **options, **QUICK)


@pytest.fixture(scope="module")
def page(model, table, folder):
    y = np.random.default_rng(1).random(N) < vendor(table)
    options = {"title": MARKUP, "command": MARKUP, "patients": [3]}
    return aid.report(model, table, folder / "report.html", by=["W" * 150, LONG], y=y, **options)


def text_of(model, X, tmp_path, **options):
    return html.unescape(aid.report(model, X, tmp_path / "r.html", **options).read_text(encoding="utf-8"))


def test_sections_come_in_order_and_text_stays_text(page):
    source = page.read_text(encoding="utf-8")
    sections = [
        "verdict",
        "certificate",
        "rationales",
        "subgroups",
        "patients",
        "disclosed",
        "limits",
        "reproduce",
    ]
    assert re.findall(r'<section id="(\w+)"', source) == sections
    assert "<img src=x" not in source and MARKUP in html.unescape(source)
    assert "Holds patient-level data" in source and not re.search(r"P\d{5}\b(?![^<]*>)", source)


def test_a_loaded_model_gets_its_holdout_from_the_ledger(model, table, folder, tmp_path):
    model.save(tmp_path / "model.aid")
    loaded = aid.load(tmp_path / "model.aid")
    expected = aid.audit(model, table, by=LONG)
    found = aid.audit(loaded, table, by=LONG, ledger=folder / "ledger")
    for name, frame in expected.tables.items():
        pd.testing.assert_frame_equal(found.tables[name], frame)
    assert expected.scores["patients"][0] == table["patient"].nunique()

    without = text_of(loaded, table, tmp_path, by=LONG)
    assert "needs the ledger" in without and "later queries are not counted" in without
    assert "Holds no patient-level data" in without and "Never sent" not in without


def test_a_customized_model_has_no_certificate(model, table, tmp_path):
    y = np.random.default_rng(1).random(N) < vendor(table) / 2
    assert "has no certificate" in text_of(aid.customize(model, table, y), table, tmp_path, by=LONG, y=y)


def test_an_unanswered_holdout_row_is_a_disagreement(table, tmp_path):
    X, ledger = table.drop(columns="patient"), tmp_path / "ledger"
    options = {"budget": 120, "holdout": 0.6, "allow": list(X), "ledger": ledger}
    batch = aid.ask(X, **options)
    aid.tell(ledger, batch[["request_id"]].assign(risk=vendor(batch)).iloc[20:])
    model = aid.distill(None, X, **options)
    everyone, certificate = aid.audit(model, X, by=LONG).agreement.iloc[0], model.certificate_.iloc[0]
    assert certificate["unanswered"] > 0
    assert everyone["agreement"] == pytest.approx(1 - certificate["rate"])


def test_classes_share_one_agreement(table, tmp_path):
    def classes(rows):
        return softmax(np.column_stack([log_odds(rows), -rows[MARKUP], np.ones(len(rows))]), axis=1)

    X, names = table.drop(columns="patient"), np.array(["home", "ward", "icu"])
    model = aid.distill(classes, X, allow=list(X), targets=list(names), **QUICK)
    y = names[classes(X).argmax(axis=1)]
    result = aid.audit(model, X, by=LONG, y=y)
    assert result.agreement["agreement"][0] == pytest.approx(1 - model.certificate_["rate"][0])
    assert result.outcomes.query("group == 'everyone'")["cases"].tolist() == [(y == c).sum() for c in names]
    assert "the class with the highest risk" in text_of(model, X, tmp_path, by=LONG, y=y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_an_array_keeps_its_columns_apart_when_one_is_never_sent(container, tmp_path):
    def black_box(rows):
        return expit(rows @ np.array([1.5, 2.0]) - 1)

    rng = np.random.default_rng(0)
    X = container(np.column_stack([rng.random(N) < 0.5, rng.random(N) < 0.5, rng.normal(size=N)]))
    model = aid.distill(black_box, X, ignore=[0], **QUICK)
    result = aid.audit(model, X, by=["x0", "x1"])
    assert result.reliance["status"].tolist() == ["not assessed", "in the rationale"]
    assert result.findings.set_index("group")["gap"]["1"] == pytest.approx(1.5, abs=0.1)
    assert "(not sent)" in text_of(model, X, tmp_path, by="x0")


def test_a_synthetic_run_sends_no_real_record_for_an_audit(tmp_path):
    def black_box(rows):
        return expit(rows.sum(axis=1))

    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6)), columns=list("abcdef"))
    model = aid.distill(black_box, X, queries="synthetic", **QUICK)
    with pytest.raises(ValueError, match="No query was sent"):
        aid.audit(model, X, by="a", black_box=black_box, budget=10)
    text = text_of(model, X, tmp_path, by="a")
    assert "made-up rows only" in text and "received 0 local records, and 120 made-up ones" in text


def test_the_papers_form_and_a_constant_black_box_get_reports(table, tmp_path):
    X = table.iloc[:200, 1:3]
    for surrogate, scores in [("paper", expit(X[MARKUP])), ("auto", np.full(200, 0.2))]:
        model = aid.Surrogate(surrogate=surrogate).fit(X, scores)
        assert "scores in hand" in text_of(model, X, tmp_path, by=LONG, y=np.zeros(200))


def wards(n=3000):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"age": rng.integers(20, 90, n), "ward": rng.choice(["east", "west"], n)})


def by_age(rows):
    return np.asarray(rows)[:, 0].astype(float) / 100


@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray])
def test_never_sent_is_taken_back_when_a_later_query_sends_the_column(container, tmp_path):
    X = wards(300).assign(ward=lambda X: (X["ward"] == "east") * 1)
    model = aid.distill(by_age, X, ignore=["ward"], **QUICK)
    assert "<dt>Never sent</dt><dd>ward<" in text_of(model, X, tmp_path)
    QueryClient(by_age, budget=5, ledger=model.ledger_).ask(container(X)[:5])
    text = text_of(model, X, tmp_path)
    assert "Never sent" not in text and "records sent by other methods" in text


def test_an_audit_checks_everything_before_it_sends_and_notices_another_vendor():
    X, sent = wards(600).assign(weight=np.linspace(50, 110, 600)), []
    model = aid.distill(by_age, X, **QUICK)

    def changed(rows):
        sent.append(len(rows))
        return 1 - by_age(rows)

    mistakes = [{"by": "wad"}, {"y": X["ward"]}, {"y": [1]}, {"group": {"ward": "north"}}]
    for mistake in [*mistakes, {"error_rate": 5}, {"random_state": -1}, {"budget": 2.5}]:
        with pytest.raises(ValueError):
            aid.audit(model, X, **{"by": "ward", "black_box": changed, "budget": 30} | mistake)
    assert not sent
    with pytest.raises(LedgerError, match="(?i)chang"):
        aid.audit(model, X, by="ward", black_box=changed, budget=30)
    assert model.ledger_.spent() == 120


def test_an_audit_sends_rows_in_the_users_container():
    def black_box(rows):
        assert isinstance(rows, pl.DataFrame)
        return by_age(rows)

    X = pl.from_pandas(wards(600).assign(weight=np.linspace(50, 110, 600)))
    model = aid.distill(black_box, X, **QUICK)
    aid.audit(model, X, by="ward", black_box=black_box, budget=10)
    assert model.ledger_.spent() == 130


def test_a_poor_surrogate_does_not_clear_the_vendor(tmp_path):
    """The vendor overstates one ward's risk by less than the surrogate's own error."""
    X = wards()

    def erratic(rows):
        return by_age(rows) / 2 + 0.3 * (np.sin(977 * rows["age"] * rows["noise"]) > 0)

    X["noise"] = np.random.default_rng(1).normal(size=len(X))
    y = np.random.default_rng(2).random(len(X)) < erratic(X) - 0.1 * (X["ward"] == "west")
    model = aid.distill(erratic, X, ignore=["ward"], **QUICK)
    text = text_of(model, X, tmp_path, by="ward", y=y)
    assert "neither shown nor ruled out" in text and "No bias" not in text
    assert "the surrogate raises no alert for" in text and "vendor's own figures may differ" in text
    assert "not tested for ward" in aid.audit(model, X, by=["ward", "noise"]).headline


# The report forbids scripts, so a page around it does the measuring.
MEASURE = """<!DOCTYPE html><meta charset="utf-8"><pre id="found"></pre><script>
function measure(frame) {
  const page = frame.contentDocument, root = page.documentElement;
  document.getElementById("found").append(JSON.stringify({
    title: page.title,
    overflow: root.scrollWidth - root.clientWidth,
    images: [...page.images].map(image => image.naturalWidth > 0),
    fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
    deadLinks: [...page.links].filter(link => !page.querySelector(link.getAttribute("href"))).length,
  }) + "\\n");
}</script>"""


def chromium(*arguments, profile):
    browser = shutil.which("chromium")
    assert browser, "This test needs chromium on PATH."
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", f"--user-data-dir={profile}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    run = subprocess.run([browser, *flags, *arguments], capture_output=True, check=True, timeout=180)
    return run.stdout.decode()


@pytest.mark.slow
def test_chromium_shows_and_prints_the_report(page, tmp_path):
    source = html.escape(page.read_text(encoding="utf-8"))
    frames = [
        f'<iframe width="{width}" onload="measure(this)" srcdoc="{source}"></iframe>' for width in (1200, 380)
    ]
    (tmp_path / "measure.html").write_text(MEASURE + "".join(frames), encoding="utf-8")
    dom = chromium("--dump-dom", (tmp_path / "measure.html").as_uri(), profile=tmp_path / "screen")
    views = html.unescape(dom.split('<pre id="found">')[1].split("</pre>")[0]).splitlines()
    expected = {"title": MARKUP, "overflow": 0, "images": [True] * 4, "fetched": 0, "deadLinks": 0}
    assert [json.loads(view) for view in views] == [expected, expected]

    chromium(f"--print-to-pdf={tmp_path / 'report.pdf'}", page.as_uri(), profile=tmp_path / "print")
    assert 3 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) <= 12
