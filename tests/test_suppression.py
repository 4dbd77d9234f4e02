"""Whatever a report prints, no small count follows from it by adding and subtracting."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from aid_nb.auditing.subgroups import group_labels, subgroups
from aid_nb.reporting.suppression import Suppression


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.integers(11, 400),
    st.lists(st.integers(1, 4), min_size=1, max_size=2),
    st.sampled_from([1, 5, 30]),
)
def test_no_small_count_is_a_combination_of_printed_ones(seed, n, shape, most_rows):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({f"c{j}": rng.choice(k, n, p=rng.dirichlet(np.ones(k))) for j, k in enumerate(shape)})
    by = list(X)
    X["alert"] = rng.random(n) < rng.random()
    X["outcome"] = np.where(rng.random(n) < rng.choice([0, 0.1]), np.nan, rng.random(n) < rng.random())
    # Patients have several rows. Most are alike, and a few fall in another patient's cell.
    patients = np.arange(n).repeat(rng.integers(1, most_rows + 1, n))
    X = X.iloc[np.where(rng.random(len(patients)) < 0.1, rng.permutation(patients), patients)]
    X, n = X.reset_index(drop=True), len(X)
    groups = subgroups(group_labels(X, by, patients), patients)
    suppression = Suppression(groups, patients)
    shown = suppression.counts(X["alert"].to_numpy(), X["outcome"].to_numpy()).assign(size=suppression.sizes)

    # A reader does not know which combinations are empty, so each follows the n patients as one more row.
    possible = X[by].drop_duplicates().merge(pd.DataFrame({"alert": [False, True]}), how="cross")
    rows = pd.concat([X, possible.merge(X[["outcome"]].drop_duplicates(), how="cross")])
    alert, case, well = rows["alert"], rows["outcome"] == 1, rows["outcome"] == 0
    kinds = {
        "size": alert | ~alert,
        "alerts": alert,
        "known": case | well,
        "cases": case,
        "missed": case & ~alert,
    }
    members = [
        (rows[list(group.labels)].astype(str) == pd.Series(group.labels)).all(axis=1) for group in groups
    ]
    printed = np.array([members[g] & kinds[k] for k in kinds for g in np.flatnonzero(shown[k])], float)
    inverse = np.linalg.pinv(printed, rtol=1e-9)
    for member in members:
        for kind in (*kinds.values(), ~alert, well, case & alert, well & alert):
            secret = (member & kind).to_numpy()
            if 0 < len(set(patients[secret[:n]])) < 11:
                assert not np.allclose(secret @ inverse @ printed, secret)
