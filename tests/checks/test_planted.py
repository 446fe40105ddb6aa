"""Each check finds a planted bias of known size, and seldom raises a false alarm."""

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks.checks import excludes, pick
from benchmarks.checks_scenarios import FITS_MODELS, SCENARIOS, causal_report, causal_truth
from evenhand import Report


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_planted_bias_is_found_at_its_size(name):
    report, fields, truth = SCENARIOS[name](np.random.default_rng(1), 2000, 1)
    finding = pick(report, fields)
    assert finding.verdict == "biased"
    assert finding.remedy
    assert not excludes(finding, truth)
    assert any(block.type != "text" for section in report.sections for block in section.blocks)
    assert Report.model_validate_json(report.model_dump_json()) == report


@pytest.mark.parametrize("name", SCENARIOS)
def test_false_alarms_stay_within_sampling_error(name):
    # A guard against a gross fault. The benchmark has the runs to measure the rate.
    rng, runs = np.random.default_rng(2), 1 if name in FITS_MODELS else 20
    reports = [SCENARIOS[name](rng, 200, 0)[0] for _ in range(runs)]
    alarms = sum(any(f.verdict == "biased" for f in report.findings) for report in reports)
    assert alarms <= (0 if runs == 1 else binom.ppf(0.995, runs, 0.05))


def test_causal_parts_match_the_interventions_and_add_up():
    report = causal_report(np.random.default_rng(3), 10_000, 1)
    parts = {name: pick(report, {"measure": f"fpr_{name}"}) for name in causal_truth()}
    for name, truth in causal_truth().items():
        assert parts[name].estimate.value == pytest.approx(truth, abs=0.025)
    total = sum(part.estimate.value for part in parts.values())
    assert total == pytest.approx(parts["direct"].details["total"])
