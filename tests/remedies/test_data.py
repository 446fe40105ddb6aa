import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from evenhand import EvenhandError, remedies


def test_reweighing_gives_the_published_compas_weights(shared):
    rows = pd.read_csv(shared / "data/compas/compas.csv")
    rows = rows[rows.race.isin(["African-American", "Caucasian"])]
    weights = remedies.reweighing_weights(rows.two_year_recid, rows.race)
    assert set(zip(rows.race, rows.two_year_recid, weights.round(4), strict=True)) == {
        ("African-American", 1, 0.9064),
        ("African-American", 0, 1.0992),
        ("Caucasian", 1, 1.1843),
        ("Caucasian", 0, 0.8804),
    }


@given(st.integers(0, 1000), st.integers(2, 5), st.integers(2, 4))
def test_reweighing_makes_group_and_label_independent(seed, groups, classes):
    random = np.random.default_rng(seed)
    cells = np.repeat(np.arange(groups * classes), random.integers(1, 20, groups * classes))
    group, y = np.divmod(cells, classes)
    given_weights = random.uniform(0.1, 3, len(y))
    weights = remedies.reweighing_weights(y, group, sample_weight=given_weights)
    margins = np.outer(np.bincount(group, given_weights), np.bincount(y, given_weights))
    assert np.bincount(cells, weights) == pytest.approx(margins.ravel() / given_weights.sum())


@pytest.mark.parametrize("function", [remedies.reweighing_weights, remedies.resampled_rows])
def test_an_empty_cell_is_named_unless_exempt(function):
    y, groups = [0, 1, 0, 1, 0, 0], list("aabbcc")
    with pytest.raises(EvenhandError, match="Group 'c' has no rows with label 1"):
        function(y, groups)
    assert len(function(y, groups, exempt=["c"])) == 6


def test_a_misspelt_exempt_group_is_refused():
    with pytest.raises(EvenhandError, match="no group 'mael'"):
        remedies.reweighing_weights([0, 1, 0, 1], ["male", "male", "f", "f"], exempt=["mael"])


@pytest.mark.parametrize("strategy", ["over", "under"])
def test_resampling_levels_the_base_rates(skewed, strategy):
    data = skewed(groups=3)
    rows = remedies.resampled_rows(data.y, data.groups, strategy=strategy)
    rates = pd.Series(data.y[rows]).groupby(data.groups[rows]).mean()
    assert rates.to_numpy() == pytest.approx(data.y.mean(), abs=0.002)
    assert len(set(rows)) == (len(data.y) if strategy == "over" else len(rows))


def test_population_weights_give_each_group_its_share():
    weights = remedies.population_weights(list("aaab"), {"a": 10, "b": 30})
    assert weights == pytest.approx([1 / 3, 1 / 3, 1 / 3, 3])
    with pytest.raises(EvenhandError, match="share above 0 for group 'b'"):
        remedies.population_weights(list("aaab"), {"a": 1})


def test_reweighing_fits_the_model_that_its_weights_give(skewed):
    data = skewed()
    weights = remedies.reweighing_weights(data.y, data.groups)
    oracle = LogisticRegression(tol=1e-10).fit(data.X, data.y, weights)
    model = remedies.Reweighing().fit(data.X, data.y, groups=data.groups)
    assert model.predict_proba(data.X) == pytest.approx(oracle.predict_proba(data.X), abs=1e-5)


def test_many_indicator_columns_fit_as_in_scikit_learn():
    random = np.random.default_rng(0)
    X = 5 + 3 * np.eye(60)[random.integers(60, size=4000)]
    y = random.random(4000) < (X - 5) @ random.random(60) / 3
    oracle = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    model = remedies.Reweighing().fit(X, y, groups=np.zeros(4000))
    assert model.predict_proba(X) == pytest.approx(oracle.predict_proba(X), abs=1e-5)


@pytest.mark.parametrize("kind", [remedies.Reweighing, remedies.Resampling, remedies.Repair])
def test_data_remedies_narrow_the_parity_gap(kind, skewed, gap):
    data = skewed()
    plain = LogisticRegression().fit(data.X, data.y).predict(data.X)
    remedied = kind().fit(data.X, data.y, groups=data.groups).predict(data.X)
    assert gap(data, remedied, "demographic_parity") < gap(data, plain, "demographic_parity") - 0.1


def test_a_learner_without_weights_is_refused_but_can_be_resampled(skewed):
    data = skewed(400)
    with pytest.raises(EvenhandError, match="takes no `sample_weight`"):
        remedies.Reweighing(KNeighborsClassifier()).fit(data.X, data.y, groups=data.groups)
    model = remedies.Resampling(KNeighborsClassifier()).fit(data.X, data.y, groups=data.groups)
    assert model.score(data.X, data.y) > 0.75


def test_repair_takes_a_colour_shortcut_out_of_image_features():
    random = np.random.default_rng(0)
    y = random.integers(3, size=1500)
    colour = np.where(random.random(1500) < 0.8, y, random.integers(3, size=1500))
    mean_colours = np.eye(3)[colour] + 0.1 * random.normal(size=(1500, 3))
    found = remedies.repair_weights(mean_colours, y)
    assert found.bias_before > 0.5 and found.bias_after < 0.05
    assert roc_auc_score(colour != y, found.weights) > 0.99
    refit = LogisticRegression().fit(mean_colours, y, found.weights)
    assert refit.score(mean_colours, y, found.weights) < 0.45
    kept = found.keep(0.2)
    assert len(kept) == pytest.approx(300, abs=2)
    assert (colour == y)[kept].mean() < 0.45
