"""evenhand cache"""

from typing import Literal

from evenhand.core.errors import EvenhandError
from evenhand.vision.data.cache import (
    GIGABYTE,
    Entry,
    cache_entries,
    cache_folder,
    cache_limit,
    shrink_cache,
)

_KINDS = {"pixels": "Decoded images", "features": "Features"}


def command(action: Literal["show", "clear"] = "show", /) -> None:
    """Show or clear the cache of decoded images and features.

    EVENHAND_CACHE sets its folder, and EVENHAND_CACHE_GB the size past which the entries that were
    used longest ago are deleted.

    Parameters
    ----------
    action
        `clear` deletes every entry. Runs, and trainings under way, are not harmed.
    """
    if action == "clear":
        print(f"Deleted {_amount(shrink_cache(-1))} from {cache_folder()}")
        if left := cache_entries():
            raise EvenhandError(
                f"That leaves {_amount(left)}, which a run is making or you may not delete."
            )
        return
    entries, limit = cache_entries(), cache_limit()
    print(f"Folder: {cache_folder()}")
    for kind, title in _KINDS.items():
        print(f"{title}: {_amount([entry for entry in entries if entry.kind == kind])}")
    print(f"Total: {_amount(entries)}, with a limit of {limit / GIGABYTE:g} GB")


def _amount(entries: list[Entry]) -> str:
    megabytes = sum(entry.size for entry in entries) / 10**6
    return f"{megabytes:,.1f} MB in {len(entries):,} {'entry' if len(entries) == 1 else 'entries'}"
