"""Every term of the taxonomy: its meaning, other names, check and remedy."""

import difflib
import re
import tomllib
from dataclasses import dataclass
from importlib import resources
from typing import Any

from evenhand.core.errors import EvenhandError
from evenhand.core.taxonomy import KINDS, STAGES

_AUDITED = {
    "check": "Compares each group with a reference group, with corrected intervals.",
    "command": "evenhand audit TABLE --label COL --prediction COL --group COL",
    "needs": "`prediction`, or `score` and `threshold`",
}


@dataclass(frozen=True, kw_only=True)
class Term:
    key: str
    title: str
    stage: str
    meaning: str
    other_names: list[str]
    remedy: str
    check: str = "None. No table of data can test it."
    command: str | None = None
    needs: str | None = None
    """What a project file must give for the check to run."""
    part_of: str | None = None
    """The kind under which its findings are reported, where it is not a kind itself."""


def _load() -> dict[str, Term]:
    text = resources.files(__package__).joinpath("glossary.toml").read_text(encoding="utf-8")
    terms: dict[str, Term] = {}
    for key, entry in tomllib.loads(text).items():
        implied: dict[str, Any] = {}
        if key in KINDS:
            implied = _AUDITED | {"title": KINDS[key].title, "stage": key.partition(".")[0]}
        elif whole := terms.get(entry.get("part_of")):
            implied = {"stage": whole.stage, "command": whole.command, "remedy": whole.remedy}
        terms[key] = Term(key=key, **implied | entry)
    return dict(sorted(terms.items(), key=lambda item: list(STAGES).index(item[1].stage)))


TERMS = _load()


def _plain(name: str) -> str:
    return re.sub(r"(?<=.)bias(es)?$", "", re.sub(r"[^a-z]", "", name.casefold()))


def look_up(name: str) -> Term:
    """Find a term by any of its names, whatever the capitals, hyphens or a final "bias"."""
    known = {
        _plain(spelling): term
        for term in TERMS.values()
        for spelling in (*term.other_names, term.key.rpartition(".")[2], term.key, term.title)
    }
    if _plain(name) in known:
        return known[_plain(name)]
    nearest = difflib.get_close_matches(_plain(name), known, n=1)
    hint = f" Did you mean {known[nearest[0]].title.lower()!r}?" if nearest else ""
    raise EvenhandError(f"There is no term {name!r}.{hint} `evenhand explain` lists them all.")
