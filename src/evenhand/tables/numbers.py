"""Numbers as people write them."""

import math
import re
from collections.abc import Iterable

NO_VALUE = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n", "?"})
"""Spellings of a missing label or number. In a group, only an empty cell is missing."""

NO_NUMBER = NO_VALUE | {"none", "nil", "missing", "-", "--", "–", "—", "."}

_CURRENCY = re.compile(r"^([+-]?)[$€£¥]\s*|\s*[$€£¥]$")
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_FORMS = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other}'’ \xa0\u202f]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_TRUTH = {"true": 1.0, "false": 0.0}


def parse_number(text: str, mark: str = ".") -> float | None:
    """The number that `text` spells with this decimal mark; NaN if missing, `None` if junk."""
    folded = text.casefold()
    if folded in NO_NUMBER:
        return math.nan
    if folded in _TRUTH:
        return _TRUTH[folded]
    digits = _digits(text)
    if not _FORMS[mark].fullmatch(digits):
        return None
    plain = re.sub(rf"[^\deE+{mark}-]", "", digits).replace(",", ".")
    if text.endswith("%"):
        number = float(plain) / 100 if "e" in plain.lower() else float(plain + "e-2")
    else:
        number = float(plain)
    return number if math.isfinite(number) else None


def find_mark(texts: Iterable[str], *, point_is_usual: bool) -> tuple[str, str | None]:
    """A column's decimal mark, and a value such as `1,234` if only a guess could choose it."""
    doubtful = None
    for text in texts:
        if "." not in text and "," not in text:
            continue
        fits = [mark for mark in _FORMS if _FORMS[mark].fullmatch(_digits(text))]
        if len(fits) == 1:
            return fits[0], None
        if _EITHER_MARK.fullmatch(_digits(text)) and ("," in text or not point_is_usual):
            doubtful = doubtful or text
    return ".", doubtful


def _digits(text: str) -> str:
    return _CURRENCY.sub(r"\1", text.replace("−", "-").removesuffix("%").rstrip())
