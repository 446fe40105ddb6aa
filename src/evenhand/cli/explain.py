"""evenhand explain"""

import json
import sys
from dataclasses import asdict
from typing import Literal

from evenhand.core.glossary import TERMS, look_up
from evenhand.workflows import explain


def command(*term: str, format: Literal["text", "json", "markdown"] = "text") -> None:
    """Say what a kind of bias means, and how to check and remedy it.

    Parameters
    ----------
    term
        Any of its names, such as `selection bias` or `data.proxy`. Without one, all are listed.
    format
        What is printed.
    """
    found = look_up(" ".join(term)) if term else None
    if format == "json":
        entries = asdict(found) if found else [asdict(entry) for entry in TERMS.values()]
        text = json.dumps(entries, indent=2) + "\n"
    elif format == "markdown":
        text = explain.entry_as_markdown(found) if found else explain.page_as_markdown()
    else:
        text = explain.entry_as_text(found) if found else explain.index_as_text()
    sys.stdout.write(text)
