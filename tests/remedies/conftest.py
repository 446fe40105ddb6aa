from types import SimpleNamespace

import numpy as np
import pytest


@pytest.fixture(scope="session")
def skewed():
    """Make rows whose first feature is inflated for later groups, and whose last is a proxy."""

    def make(rows=3000, groups=2, seed=0):
        random = np.random.default_rng(seed)
        group = random.integers(groups, size=rows)
        lean = group / (groups - 1) - 0.5
        y = (random.random(rows) < 0.45 + 0.3 * lean).astype(int)
        noise = random.normal(size=(rows, 2))
        proxies = np.eye(groups)[group][:, 1:] + 0.3 * random.normal(size=(rows, groups - 1))
        X = np.column_stack([1.5 * y + lean + noise[:, 0], 0.7 * y + noise[:, 1], proxies])
        return SimpleNamespace(X=X, y=y, groups=np.array(list("abcdef"))[group])

    return make


@pytest.fixture(scope="session")
def gap():
    """A criterion's largest gap for decisions or chances, counted without the library."""

    def count(data, decisions, criterion="equalized_odds", weights=None):
        wrong, everyone = np.abs(data.y - decisions), data.y >= 0
        fpr, fnr = (wrong, data.y == 0), (wrong, data.y == 1)
        parts = {
            "equalized_odds": [fpr, fnr],
            "equal_opportunity": [fnr],
            "demographic_parity": [(decisions, everyone)],
            "fpr": [fpr],
            "fnr": [fnr],
            "omr": [(wrong, everyone)],
            "for": [(data.y, 1 - decisions)],
            "fdr": [(1 - data.y, decisions)],
        }[criterion]
        weights = np.ones(len(wrong)) if weights is None else weights
        members = [data.groups == name for name in set(data.groups)]
        return max(
            np.ptp([np.average(values, weights=weights * rows * member) for member in members])
            for values, rows in parts
        )

    return count
