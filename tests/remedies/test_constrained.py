import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from evenhand import EvenhandError
from evenhand.remedies import ConstrainedClassifier, RandomizedThresholds


@pytest.mark.parametrize("groups", [2, 4])
@pytest.mark.parametrize("criterion", ["equalized_odds", "fpr", "fnr", "demographic_parity"])
def test_the_limit_holds_and_carries_to_new_rows(criterion, groups, skewed, gap):
    data, new = skewed(4000, groups), skewed(40_000, groups, seed=1)
    plain = LogisticRegression().fit(data.X, data.y)
    assert gap(new, plain.predict(new.X), criterion) > 0.15
    model = ConstrainedClassifier(criterion=criterion, tolerance=0.03)
    model.fit(data.X, data.y, groups=data.groups)
    assert gap(data, model.predict(data.X), criterion) == pytest.approx(model.gap_)
    assert model.gap_ <= 0.03
    assert gap(new, model.predict(new.X), criterion) < 0.08
    # Knowing the group and drawing at random, this is about the best that a rule can do.
    rival = RandomizedThresholds(criterion=criterion, tolerance=0.03)
    rival.fit(data.X, data.y, groups=data.groups)
    assert model.score(new.X, new.y) > rival.score(new.X, new.y, groups=new.groups) - 0.04


def test_error_rates_are_brought_together(skewed, gap):
    data = skewed()
    data.X[:, :2] += 0.8 * (data.y * (data.groups == "b"))[:, None]
    assert gap(data, LogisticRegression().fit(data.X, data.y).predict(data.X), "omr") > 0.06
    model = ConstrainedClassifier(criterion="omr").fit(data.X, data.y, groups=data.groups)
    assert gap(data, model.predict(data.X), "omr") <= model.tolerance
    assert model.score(data.X, data.y) > 0.68


def test_a_slack_limit_gives_plain_logistic_regression(skewed):
    data = skewed()
    model = ConstrainedClassifier(tolerance=0.9, C=0.1).fit(data.X, data.y, groups=data.groups)
    oracle = LogisticRegression(C=0.1, tol=1e-10).fit(data.X, data.y)
    assert model.decision_function(data.X) == pytest.approx(
        oracle.decision_function(data.X), abs=1e-4
    )


def test_the_limit_holds_under_the_weights(skewed, gap):
    data = skewed()
    weights = np.where((data.groups == "a") & (data.X[:, 1] > 0.5), 6.0, 1.0)
    model = ConstrainedClassifier().fit(data.X, data.y, weights, groups=data.groups)
    assert gap(data, model.predict(data.X), weights=weights) <= model.tolerance
    assert gap(data, model.predict(data.X)) > 2 * model.tolerance


def test_cheap_false_positives_flag_more_rows(skewed):
    data = skewed()
    cheap, dear = (
        ConstrainedClassifier(false_positive_cost=cost).fit(data.X, data.y, groups=data.groups)
        for cost in (0.3, 3)
    )
    assert cheap.predict(data.X).mean() > dear.predict(data.X).mean() + 0.25


@pytest.mark.filterwarnings("ignore:The rule gives up")
def test_with_nothing_to_offset_the_gap_fewer_rows_are_flagged(skewed, gap):
    data = skewed()
    model = ConstrainedClassifier(criterion="fpr").fit(data.X[:, :1], data.y, groups=data.groups)
    assert gap(data, model.predict(data.X[:, :1]), "fpr") <= 0.02
    assert model.score(data.X[:, :1], data.y) > 0.6


def test_a_limit_out_of_reach_is_an_error(skewed):
    data = skewed(1000)
    only_the_group = (data.groups == "a")[:, None]
    with pytest.raises(EvenhandError, match=r"did not converge|alike for everyone"):
        ConstrainedClassifier().fit(only_the_group, data.y, groups=data.groups)


def test_too_few_rounds_are_an_error(skewed):
    data = skewed(1000, groups=4)
    with pytest.raises(EvenhandError, match=r"did not converge .* has a gap of 0\.\d+"):
        ConstrainedClassifier(tolerance=0, max_iter=1).fit(data.X, data.y, groups=data.groups)


def test_an_empty_cell_is_named(skewed):
    data = skewed(500)
    data.y[data.groups == "b"] = 0
    with pytest.raises(EvenhandError, match="Group 'b' has no rows with label 1, so its fnr"):
        ConstrainedClassifier().fit(data.X, data.y, groups=data.groups)
