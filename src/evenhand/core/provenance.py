"""What a reader needs to repeat a result."""

import hashlib
import platform
from importlib import metadata
from pathlib import Path


def versions(*packages: str) -> dict[str, str]:
    """The versions of evenhand, Python and the named packages."""
    found = {name: metadata.version(name) for name in ("evenhand", *packages)}
    return found | {"python": platform.python_version()}


def versions_line(*packages: str) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions(*packages).items())


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
