"""A small table with a column for every role, and a known bias in each."""

import numpy as np
import pandas as pd


def applicants(n=1500):
    rng = np.random.default_rng(0)
    b = rng.random(n) < 0.4
    merit, postcode = rng.normal(size=n), rng.normal(size=n) + 1.5 * b
    deserved = merit + 0.5 * rng.normal(size=n) > 0
    hired = deserved & ~(b & (rng.random(n) < 0.6))
    score = 1 / (1 + np.exp(postcode - 2 * merit))
    oxygen = rng.normal(95, 2, n)
    return pd.DataFrame(
        {
            "id": np.arange(n),
            "g": np.where(b, "b", "a"),
            "merit": merit.round(2),
            "postcode": postcode.round(2),
            "hired": np.where(hired, "yes", "no"),
            "deserved": np.where(deserved, "yes", "no"),
            "score": score.round(4),
            "decision": (score >= 0.5).astype(int),
            "oximeter": (oxygen + 2 * b + rng.normal(size=n)).round(1),
            "oxygen": oxygen.round(1),
            "replied": (rng.random(n) < 0.8 - 0.3 * b).astype(int),
            "site": np.where(merit + rng.normal(size=n) > 0, "north", "south"),
        }
    )
