"""Files of format version 1, which every later release must read. Never write them again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evenhand import Report, remedies

FOLDER = Path(__file__).parent / "version_1"


@pytest.fixture(scope="module")
def rows():
    return pd.read_csv(FOLDER / "rows.csv")


@pytest.fixture(scope="module")
def decisions():
    return pd.read_csv(FOLDER / "decisions.csv")


@pytest.mark.parametrize("name", ["model", "by_content", "by_key"])
def test_a_remedy_for_a_table_decides_as_it_did(name, decisions, cli, tmp_path):
    done = cli("predict", FOLDER / f"{name}.json", FOLDER / "rows.csv", "--out", tmp_path / "a.csv")
    assert done.status == 0, done.err
    assert pd.read_csv(tmp_path / "a.csv").prediction.tolist() == decisions[name].tolist()


def test_an_estimator_decides_as_it_did(rows, decisions):
    remedy = remedies.load_remedy(FOLDER / "estimator.json")
    found = remedy.predict(rows[["score"]].to_numpy(float), groups=rows.region)
    assert found.tolist() == decisions.estimator.tolist()


def test_the_stored_decisions_follow_from_the_stored_model(rows, decisions):
    stored = json.loads((FOLDER / "model.json").read_text())
    test, branch = stored["table"]["encoding"]["features"]
    standard = ((rows.test - test["mean"]) / test["scale"]).fillna(0)
    columns = [standard, *((standard - bend).clip(lower=0) for bend in test["bends"])]
    columns += [rows.test.isna(), *(rows.branch == level for level in branch["levels"])]
    scores = np.dot(stored["linear"]["slopes"], columns) + stored["linear"]["intercept"]
    assert ((scores > 0) == (decisions.model == "yes")).all()


def holds(new, old):
    """Whether `new` has all that `old` has. Later releases may add keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_a_report_loses_nothing():
    stored = json.loads((FOLDER / "report.json").read_text())
    del stored["format_version"]
    assert holds(json.loads(Report.load(FOLDER / "report.json").render("json")), stored)


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_a_report_can_still_be_shown(form):
    assert "biased between south and north" in Report.load(FOLDER / "report.json").render(form)
