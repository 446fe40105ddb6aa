import pytest

import evenhand
from tests.vision.shapes import QUICK, write_shapes


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A manifest of bars whose colour mostly gives their direction away."""
    return write_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="session")
def sharpened_run(shapes, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "sharpened"
    return evenhand.debias(shapes, out=out, method="sharpen", **QUICK)
