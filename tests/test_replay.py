"""A run that continues notices a changed vendor, and tolerates a noisy one."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import aid_nb as aid
from aid_nb.blackbox.client import QueryClient
from aid_nb.blackbox.ledger import Ledger, VendorChanged

X = np.random.default_rng(0).normal(size=(200, 3))
KINDS = {
    "scores": expit,
    "percent text": lambda z: [f"{risk:.1%}" for risk in expit(z)],
    "classes": lambda z: softmax(np.outer(z, [1, 0, -1]), axis=1),
    "decisions": lambda z: z > 0,
    "labels": lambda z: np.where(z > 0, "yes", "no"),
}


class Vendor:
    def __init__(self, answer=expit, weight=1, noise=0):
        self.answer, self.weight, self.noise, self.rng, self.sent = (
            answer,
            weight,
            noise,
            np.random.default_rng(1),
            [],
        )

    def __call__(self, rows):
        self.sent += rows[:, 0].tolist()
        return self.answer(self.weight * rows[:, 0] + self.rng.normal(0, self.noise, len(rows)))


def begun(vendor):
    QueryClient(vendor, 50, ledger := Ledger()).ask(X[:50])
    assert len(vendor.sent) == 50
    return ledger


@pytest.mark.parametrize("answer", KINDS.values(), ids=KINDS)
def test_a_change_stops_the_run_before_anyone_new_is_sent(answer):
    ledger = begun(vendor := Vendor(answer))
    vendor.weight = -1
    client = QueryClient(vendor, 100, ledger)
    for rows in X[:100], X[50:100]:
        with pytest.raises(VendorChanged, match="has changed"):
            client.ask(rows)
    replayed = vendor.sent[50:]
    assert len(replayed) <= 20 and set(replayed) <= set(vendor.sent[:50])
    assert (ledger.to_frame().purpose == "replay").sum() == len(replayed) and ledger.spent() == 50


@pytest.mark.parametrize("answer", KINDS.values(), ids=KINDS)
@pytest.mark.filterwarnings("error")
def test_the_same_vendor_in_a_new_wrapper_goes_on_with_its_whole_budget(answer):
    ledger, vendor = begun(Vendor(answer)), Vendor(answer)
    client = QueryClient(lambda rows: vendor(rows), 100, ledger)
    for end in 1, 60, 80, 100:
        client.ask(X[:end])
    assert 50 < len(vendor.sent) <= 70 and client.spent == 100


@pytest.mark.parametrize("noise", [1e-7, 0.01, 0.3, 2])
@pytest.mark.filterwarnings("ignore:.*replayed answers moved")
def test_a_noisy_vendor_is_not_a_changed_one(noise):
    ledger = begun(vendor := Vendor(noise=noise))
    for budget in range(55, 105, 5):
        assert len(QueryClient(vendor, budget, ledger).ask(X[:budget])) == budget


@pytest.mark.parametrize("answer", [lambda z: 100 * expit(z), lambda z: z * np.nan, lambda z: z > 0])
def test_another_scale_or_silence_is_a_change(answer):
    with pytest.raises(VendorChanged):
        QueryClient(Vendor(answer), 100, begun(Vendor())).ask(X[:100])


@pytest.mark.parametrize("decimals", [1, 2, 3])
@pytest.mark.filterwarnings("error")
def test_scores_that_a_file_had_rounded_are_no_change(decimals):
    ledger = begun(Vendor(lambda z: expit(z).round(decimals)))
    assert len(QueryClient(Vendor(), 60, ledger).ask(X[:60])) == 60


def test_vouching_overrules_only_a_replay_that_has_failed():
    ledger = begun(Vendor())
    ledger.vouch()
    with pytest.raises(VendorChanged):
        QueryClient(Vendor(weight=2), 60, ledger).ask(X[:60])
    ledger.vouch()
    QueryClient(Vendor(weight=2), 60, ledger).ask(X[:60])
    with pytest.raises(VendorChanged):
        QueryClient(Vendor(weight=3), 60, ledger).ask(X[:60])


def test_an_explainer_does_not_reuse_another_models_answers():
    ledger, vendor = Ledger(), Vendor()
    aid.KernelShap(vendor, X[:10], ledger=ledger).explain(X[:3])
    before, vendor.weight = len(vendor.sent), 2
    with pytest.raises(VendorChanged):
        aid.KernelShap(vendor, X[:10], ledger=ledger).explain(X[:3])
    assert len(vendor.sent) <= before + 20
