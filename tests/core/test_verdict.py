import pytest

from evenhand.core.estimate import Estimate
from evenhand.core.verdict import judge, rows_to_settle


@pytest.mark.parametrize(
    ("low", "value", "high", "neutral", "verdict"),
    [
        (0.01, 0.06, 0.11, 0, "biased"),
        (-0.11, -0.06, -0.01, 0, "biased"),
        (0.01, 0.04, 0.07, 0, "inconclusive"),
        (-0.01, 0.3, 0.6, 0, "inconclusive"),
        (0.01, 0.03, 0.05, 0, "within_tolerance"),
        (None, 0.0, 0.01, 0, "inconclusive"),
        (0.96, 1.0, 1.052, 1, "within_tolerance"),
        (0.90, 0.94, 0.99, 1, "biased"),
    ],
)
def test_the_rule(low, value, high, neutral, verdict):
    estimate = Estimate(value=value, low=low, high=high)
    assert judge(estimate, neutral=neutral, tolerance=0.05) == verdict


def test_an_undefined_estimate_is_not_assessed_and_needs_a_reason():
    assert judge(Estimate.undefined("no rows"), neutral=0, tolerance=0.05) == "not_assessed"
    with pytest.raises(ValueError, match="reason"):
        Estimate(value=None)


@pytest.mark.parametrize(("value", "more"), [(0.125, 300), (0.0, 1500), (0.0625, None)])
def test_rows_to_settle_follow_the_square_root(value, more):
    estimate = Estimate(value=value, low=value - 0.25, high=value + 0.25)
    assert rows_to_settle(estimate, 100, neutral=0, tolerance=0.0625) == more


@pytest.mark.parametrize("value", [0.0, 0.5])
def test_a_settled_verdict_needs_no_more_rows(value):
    estimate = Estimate(value=value, low=value - 0.01, high=value + 0.01)
    assert rows_to_settle(estimate, 100, neutral=0, tolerance=0.05) is None
