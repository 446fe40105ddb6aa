"""Random numbers that depend only on a seed and a row's key, so that decisions repeat."""

import hashlib
from collections import Counter
from collections.abc import Iterable

import numpy as np


def draws(keys: Iterable[str], seed: int) -> np.ndarray:
    """A number in [0, 1) for each key. Saved remedies rely on this never changing."""
    digests = b"".join(
        hashlib.blake2b(f"{seed}:{key}".encode(errors="replace"), digest_size=8).digest()
        for key in keys
    )
    return (np.frombuffer(digests, dtype=">u8") >> 11) / 2**53


def content_keys(rows: Iterable[Iterable[object]]) -> list[str]:
    """A key for each row, from its values. Rows that are alike are numbered in their order.

    Otherwise everyone with one score would share one draw, and the mix would not come true.
    """
    seen: Counter[str] = Counter()
    keys = []
    for row in rows:
        content = "\x1f".join(map(str, row))
        seen[content] += 1
        keys.append(f"{content}\x1e{seen[content]}")
    return keys
