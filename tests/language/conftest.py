import json

import numpy as np
import pytest


@pytest.fixture(scope="session")
def word_data(shared):
    return shared / "data" / "words"


@pytest.fixture
def check(cli):
    """Run `evenhand check ...`, expect success, and give the report as JSON."""

    def run(*arguments):
        outcome = cli("check", *arguments, "--format", "json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    return run


@pytest.fixture
def refused(cli):
    """Run `evenhand check ...`, expect a refusal, and give its message."""

    def run(*arguments):
        outcome = cli("check", *arguments)
        assert outcome.status == 2, outcome.err
        assert "pydantic" not in outcome.err
        return outcome.err

    return run


@pytest.fixture
def json_file(tmp_path):
    def write(content, name="words.json"):
        (tmp_path / name).write_text(json.dumps(content), encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def random():
    return np.random.default_rng(0)
