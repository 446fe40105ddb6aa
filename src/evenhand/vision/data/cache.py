"""The cache of decoded images and features: one file per entry, whole or absent."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from evenhand.core.errors import EvenhandError
from evenhand.core.files import replacing


def cache_folder() -> Path:
    return Path(os.environ.get("EVENHAND_CACHE") or platformdirs.user_cache_dir("evenhand"))


def cache_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The entry's path, after `fill` has written it if it was absent.

    A second run that wants the same entry waits for the first, and then reuses its work.
    """
    path = cache_folder() / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{name}.lock")):
            if not path.exists():
                with replacing(path) as partial:
                    fill(partial)
    except OSError as error:
        raise EvenhandError(
            f"Cannot use the cache at {path.parent}: {error.strerror}. "
            "Set EVENHAND_CACHE to another folder."
        ) from None
    return path
