"""A vendor who scores files, and the forms in which the scores come back."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import expit, softmax

import aid_nb as aid
from aid_nb.distillation.exchange import withdraw

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": RNG.integers(18, 95, 600),
        "fio2": RNG.uniform(0.21, 1, 600).round(2),
        "smoker": RNG.integers(2, size=600),
    }
)


def vendor(rows):
    return expit((rows.age - 60) / 12 + rows.fio2 + rows.smoker - 1)


class Exchange:
    """A first batch, written and waiting for its scores."""

    def __init__(self, **options):
        self.ledger = aid.Ledger()
        self.options = {"budget": 100, "ledger": self.ledger} | options
        self.batch = aid.ask(X, rounds=1, **self.options)
        self.ids, self.risks = self.batch[["request_id"]], vendor(self.batch)

    def tell(self, score_columns=None, **columns):
        return aid.tell(self.ledger, self.ids.assign(**columns), score_columns)

    def finish(self):
        return aid.distill(None, X, **self.options)

    def stored(self):
        return np.sort(np.ravel(list(self.ledger.answers.values())))


EXTRAS = {
    "model_version": lambda batch: 1,
    "Modellstand": lambda batch: "v2.3",
    "version": lambda batch: 0.9,
    "high_risk": lambda batch: (vendor(batch) > 0.5).astype(int),
    "gültig": lambda batch: True,
    "Warnung": lambda batch: np.where(vendor(batch) > 0.5, "yes", "no"),
    "scored_at": lambda batch: pd.date_range("2026-01-01", periods=len(batch), freq="s"),
    "timestamp": lambda batch: 1.79e9 + np.arange(len(batch)),
    "threshold": lambda batch: 0.2,
    "comment": lambda batch: None,
    "FIO2": lambda batch: batch.fio2,
    "input_smoker": lambda batch: batch.smoker,
    "Unnamed: 0": lambda batch: np.arange(len(batch)),
}


@pytest.mark.parametrize("name", ["risk", "Sepsis"])
@pytest.mark.parametrize("extras", [*([each] for each in EXTRAS), list(EXTRAS)], ids="+".join)
def test_what_comes_with_the_score_is_left_out(name, extras):
    mail = Exchange()
    receipt = mail.tell(**{each: EXTRAS[each](mail.batch) for each in extras}, **{name: mail.risks})
    assert receipt.columns == [name] and name in str(receipt)
    np.testing.assert_array_equal(mail.stored(), np.sort(mail.risks))


@pytest.mark.parametrize(
    "others",
    [
        lambda mail: {"confidence": mail.risks[::-1].to_numpy()},
        lambda mail: {"risk_lower": mail.risks / 2},
        lambda mail: {"fio2_used": mail.batch.fio2},
        lambda mail: {"Sicherheit": mail.risks**2},
        lambda mail: {"stroke_risk": 0.0},
    ],
)
def test_a_doubt_is_put_to_the_user_once(others):
    mail = Exchange()
    table = mail.ids.assign(sepsis_risk=mail.risks, **others(mail))
    with pytest.raises(ValueError, match="score_columns="):
        aid.tell(mail.ledger, table)
    assert not mail.ledger.answers
    aid.tell(mail.ledger, table[:30], score_columns="SEPSIS_RISK")
    aid.tell(mail.ledger, table[30:])
    np.testing.assert_array_equal(mail.stored(), np.sort(mail.risks))


@pytest.mark.parametrize(
    "score", [np.nan, lambda table: np.linspace(2, 90, len(table))], ids=["blank", "points"]
)
@pytest.mark.parametrize("other", ["model_version", "Stand", "high_risk", "gültig"])
def test_nothing_stands_in_for_a_score_that_is_absent_or_unusable(score, other):
    mail = Exchange()
    extra = EXTRAS.get(other, lambda batch: 1)(mail.batch)
    for columns in ({"Sepsis": score}, {"risk": score}, {} if other != "high_risk" else {"a": score}):
        try:
            assert mail.tell(**columns, **{other: extra}).stored == 0
        except ValueError:
            assert not mail.ledger.answers


@pytest.mark.parametrize(
    "spell", ["{:.1%}", " {:.1%} ", lambda risk: f"{100 * risk:.1f} %".replace(".", ",")]
)
def test_percentages(spell):
    mail = Exchange()
    mail.tell(risk=mail.risks.map(getattr(spell, "format", spell)))
    np.testing.assert_allclose(mail.stored(), np.sort(mail.risks).round(3), atol=1e-12)


@pytest.mark.parametrize("gap", [None, np.nan, -1, "", "null", "NaN", "-1", "not scored"])
def test_records_that_could_not_be_scored_stay_unanswered(gap):
    mail = Exchange()
    old = mail.batch.age > 85
    receipt = mail.tell(risk=mail.risks.astype(object).mask(old, gap))
    assert (receipt.stored, receipt.waiting) == ((~old).sum(), old.sum())
    assert mail.finish().certificate_.unanswered[0] > 0
    assert set(aid.ask(X, resend=True, **mail.options).request_id) == set(mail.ids.request_id[old])
    assert mail.tell(risk=mail.risks).waiting == 0 == mail.finish().certificate_.unanswered[0]


@pytest.mark.parametrize("seed", range(8))
def test_rounding_is_no_conflict_but_a_change_is(seed):
    mail, rng = Exchange(), np.random.default_rng(seed)
    for part in np.split(np.arange(len(mail.ids)), [40, 70]):  # each file has its own number of decimals
        aid.tell(mail.ledger, mail.ids.assign(risk=mail.risks.round(rng.integers(2, 9))).iloc[part])
    before = mail.stored()
    assert mail.tell(risk=mail.risks.round(rng.integers(2, 9))).stored == 0
    moved = mail.risks.mask(mail.risks.index == rng.integers(len(mail.ids)), (mail.risks - 0.02).abs())
    with pytest.raises(ValueError, match="1 request.* different scores.*withdraw"):
        mail.tell(risk=moved.round(4))
    np.testing.assert_array_equal(mail.stored(), before)


def test_the_confidence_in_a_label_is_not_taken_for_a_risk():
    mail = Exchange()
    labels = (mail.risks > 0.5).astype(int)
    with pytest.raises(ValueError, match="confidence"):
        mail.tell(prediction_label=labels, prediction_score=np.maximum(mail.risks, 1 - mail.risks))
    assert mail.tell(prediction_label=labels, prediction_score=mail.risks).columns == ["prediction_score"]


def test_one_request_with_two_scores_in_a_file():
    mail = Exchange()
    table = mail.ids.assign(risk=mail.risks)
    with pytest.raises(ValueError, match="different scores"):
        aid.tell(mail.ledger, pd.concat([table, table[:1].assign(risk=0.999)]))
    assert aid.tell(mail.ledger, pd.concat([table.assign(risk=None), table, table])).stored == len(table)


def test_a_later_file_from_another_version_or_of_another_risk_is_refused():
    mail = Exchange()
    table = mail.ids.assign(died=mail.risks, model_version=1)
    aid.tell(mail.ledger, table[:50])
    with pytest.raises(ValueError, match="version"):
        aid.tell(mail.ledger, table[50:].assign(model_version=2))
    with pytest.raises(ValueError, match="died"):
        aid.tell(mail.ledger, table[50:].rename(columns={"died": "survived"}))
    assert aid.tell(mail.ledger, table[50:].assign(model_version="1.0")).waiting == 0


def test_a_withdrawn_file_leaves_its_disclosure_and_its_look():
    mail, clean = Exchange(), Exchange()
    mail.tell(survival=1 - mail.risks, sepsis=mail.risks**2)
    mail.finish()
    sent = mail.ledger.to_frame().drop(columns="answered_at")
    assert withdraw(mail.ledger) == len(mail.ids) and not mail.ledger.answers
    pd.testing.assert_frame_equal(mail.ledger.to_frame().drop(columns="answered_at"), sent)

    mail.tell(risk=mail.risks), clean.tell(risk=clean.risks)
    mended, expected = mail.finish(), clean.finish()
    np.testing.assert_array_equal(mended.risks(X), expected.risks(X))
    assert (
        mended.certificate_.look[0] == 2
        and mended.certificate_.upper_bound[0] > expected.certificate_.upper_bound[0]
    )


def test_withdrawing_some_answers_cannot_improve_the_certificate():
    mail = Exchange()
    mail.tell(risk=mail.risks)
    n = mail.finish().certificate_.n[0]
    assert withdraw(mail.ledger, mail.batch[:50]) == 50
    line = mail.finish().certificate_.iloc[0]
    assert line.n == n and line.disagreements >= line.unanswered > 0


@pytest.mark.parametrize("targets", [None, ["low", "medium", "high"]])
def test_classes_are_matched_by_name_in_every_file(targets):
    def classes(rows):
        return pd.DataFrame(
            softmax(np.outer(rows.age - 55, [-0.2, 0, 0.2]) + [0, 1, 0], 1), columns=["low", "medium", "high"]
        )

    mail = Exchange(targets=targets)
    table = mail.ids.join(classes(mail.batch))
    aid.tell(mail.ledger, table[:50][["high", "request_id", "low", "medium"]])
    aid.tell(mail.ledger, table[50:].rename(columns=str.title))
    model = mail.finish()
    assert np.abs(model.risks(X) - classes(X)[model.targets_].to_numpy()).mean() < 0.03


@pytest.mark.parametrize("targets", [None, ["died"]])
def test_the_risk_named_died_is_the_risk_of_death(targets):
    mail = Exchange(targets=targets)
    mail.tell(died=mail.risks, survived=1 - mail.risks)
    model = mail.finish()
    truth = {"died": vendor(X), "survived": 1 - vendor(X)}[(targets or model.targets_)[0]]
    assert np.abs(model.risks(X)[:, 0] - truth).mean() < 0.03


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_batch_lists_no_label_of_a_patient_who_is_not_in_it(container):
    languages = np.r_[["Amharic", "Tigrinya"], np.resize(["English", "Spanish"], len(X) - 2)]
    table = container(X.assign(language=pd.Categorical(languages)))
    batch = aid.ask(table, 20, ledger=aid.Ledger())
    assert set(batch.language) == {"English", "Spanish"}
    assert not re.search(b"Amharic|Tigrinya", pickle.dumps(batch) + batch.to_parquet(compression=None))
