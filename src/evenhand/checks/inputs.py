"""Turning the arrays that checks are given into groups, yes-or-no values and numbers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evenhand.core.errors import EvenhandError, unknown_name
from evenhand.tables.groups import MAX_GROUPS, MISSING_GROUP

LARGEST_NUMBER = 1e100

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Columns = Mapping[str, ArrayLike]
"""Arrays by name. A data frame serves too."""


@dataclass(frozen=True)
class Grouping:
    """One attribute: its groups' names, each row's group (-1 if missing) and the reference."""

    attribute: str
    names: list[str]
    codes: Codes
    reference: int

    def rows(self, code: int) -> Mask:
        return self.codes == code

    def others(self) -> Iterator[int]:
        return (code for code in range(len(self.names)) if code != self.reference)

    def about(self, code: int) -> dict[str, Any]:
        """The fields of a claim that compares this group with the reference."""
        return {
            "attribute": self.attribute,
            "group": self.names[code],
            "reference": self.names[self.reference],
        }

    def label(self, code: int) -> str:
        return f"{self.attribute} = {self.names[code]}"

    def take(self, rows: Mask | Codes) -> "Grouping":
        return Grouping(self.attribute, self.names, self.codes[rows], self.reference)


def column(values: ArrayLike, what: str, size: int | None = None) -> NDArray[Any]:
    # A list that mixes text with NaN would otherwise turn the NaN into the text "nan".
    mixed = isinstance(values, list | tuple) and any(isinstance(v, str) for v in values)
    array = np.asarray(values, dtype=object if mixed else None)
    if array.ndim != 1 or len(array) == 0:
        raise EvenhandError(f"{what} has the shape {array.shape}. Give one value per row.")
    if size is not None and len(array) != size:
        raise EvenhandError(f"{what} has {len(array):,} values, and the other inputs {size:,}.")
    return array


def is_missing(array: NDArray[Any]) -> Mask:
    if array.dtype.kind in "fmM":
        return np.isnan(array)
    if array.dtype.kind in "biu":
        return np.zeros(len(array), bool)
    values = array.tolist()
    blanks = set(filter(_is_blank, set(values)))
    return np.fromiter(map(blanks.__contains__, values), bool, len(values))


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value
    # NaN differs from itself, and pandas' NA answers with NA.
    same = value == value
    return value is None or not (same is True or same is np.True_)


def name_of(value: object) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return str(int(value)) if whole else str(value)  # type: ignore[call-overload]


def categories(values: ArrayLike, what: str, size: int | None = None) -> tuple[list[str], Codes]:
    """The distinct values as sorted names, and each row's position in them (-1 if missing)."""
    array = column(values, what, size)
    known = ~is_missing(array)
    codes = np.full(len(array), -1, np.intp)
    if array.dtype.kind in "biuf":
        distinct, codes[known] = np.unique(array[known], return_inverse=True)
        return [name_of(value) for value in distinct.tolist()], codes
    present = array[known].tolist()
    name = {value: name_of(value) for value in set(present)}
    names = sorted(set(name.values()))
    position = {text: code for code, text in enumerate(names)}
    codes[known] = [position[name[value]] for value in present]
    return names, codes


def named(columns: Columns | ArrayLike, default: str) -> dict[str, Any]:
    """Arrays by name, from a mapping, a data frame, a matrix or one bare array."""
    table: Any = columns
    if isinstance(table, Mapping):
        return {str(name): values for name, values in table.items()}
    if hasattr(table, "columns"):
        return {str(name): table[name] for name in getattr(table, "column_names", table.columns)}
    if np.ndim(table) == 2:
        return {f"{default} {i + 1}": values for i, values in enumerate(np.asarray(table).T)}
    return {default: table}


def groupings(
    groups: Columns | ArrayLike,
    size: int | None = None,
    reference: Mapping[str, object] | None = None,
    *,
    at_least: int = 2,
) -> list[Grouping]:
    """Each attribute's groups. The reference is the largest, unless one is named."""
    attributes = named(groups, "group")
    for attribute in reference or {}:
        if attribute not in attributes:
            raise unknown_name("group column", attribute, attributes, where="the groups given")
    if not attributes:
        raise EvenhandError("No groups were given. Name at least one attribute.")
    found = []
    for attribute, values in attributes.items():
        names, codes = categories(values, repr(attribute), size)
        size = len(codes)
        if len(names) < at_least:
            held = f"only {names[0]!r}" if names else "no values"
            raise EvenhandError(f"{attribute!r} holds {held}. A comparison needs two groups.")
        if len(names) > MAX_GROUPS:
            raise EvenhandError(
                f"{attribute!r} has {len(names):,} distinct values, and up to {MAX_GROUPS} groups "
                "are compared. Put a number such as age into bands first."
            )
        known = [name != MISSING_GROUP for name in names]
        chosen = int((np.bincount(codes[codes >= 0]) * known).argmax())
        if reference and attribute in reference:
            chosen = position_of(reference[attribute], names, "group", attribute)
        found.append(Grouping(attribute, names, codes, chosen))
    return found


def left_out(
    by: Sequence[Grouping], values: Mapping[str, Floats] | None = None, *, unit: str = "row"
) -> list[str]:
    """A warning for each attribute, and each of the named `values`, that has blanks."""
    blanks = {name: np.isnan(array) for name, array in (values or {}).items()}
    blanks |= {grouping.attribute: grouping.codes < 0 for grouping in by}
    return [
        f"{count:,} of {len(blank):,} {unit}s had no {name}, and were left out where it is needed."
        for name, blank in blanks.items()
        if (count := int(blank.sum()))
    ]


def position_of(value: object, names: list[str], what: str, where: str) -> int:
    if name_of(value) not in names:
        raise unknown_name(what, name_of(value), names, where=repr(where))
    return names.index(name_of(value))


def numbers(values: ArrayLike, what: str, size: int | None = None) -> Floats:
    """Finite numbers, with NaN where a value is missing."""
    array = column(values, what, size)
    known = ~is_missing(array)
    result = np.full(len(array), np.nan)
    try:
        result[known] = array[known].astype(float)
    except (TypeError, ValueError) as error:
        raise EvenhandError(f"{what} must hold numbers: {error}.") from None
    if (beyond := np.abs(result) > LARGEST_NUMBER).any():
        raise EvenhandError(
            f"{what} holds {result[beyond][0]:g}, and numbers may reach {LARGEST_NUMBER:g}. If it "
            "means that the value is unknown, mark it as missing."
        )
    return result


def is_numeric(array: NDArray[Any]) -> bool:
    if array.dtype.kind != "O":
        return array.dtype.kind in "biuf"
    return all(isinstance(v, int | float | np.number) for v in array[~is_missing(array)].tolist())


def yes_or_no(values: ArrayLike, what: str, size: int | None = None) -> Floats:
    """1 for yes, 0 for no and NaN for missing, from booleans or from 0 and 1."""
    array = column(values, what, size)
    result = numbers(array, what) if is_numeric(array) else None
    if result is None or not np.isin(result[~np.isnan(result)], (0, 1)).all():
        shown = ", ".join(categories(array, what)[0][:5])
        raise EvenhandError(
            f"{what} holds {shown}. Give booleans, or 0 and 1: for example `values == 'yes'`."
        )
    return result


def combinations(columns: Columns, size: int) -> Codes:
    """One code per combination of the columns' values. Missing counts as a value."""
    codes = np.zeros(size, np.intp)
    for name, values in columns.items():
        names, own = categories(values, repr(name), size)
        codes = np.unique(codes * (len(names) + 1) + own + 1, return_inverse=True)[1]
    return codes


def in_bands(values: ArrayLike, what: str, size: int, bands: int = 10) -> Codes:
    """Codes that keep a category as it is and cut a number with many values at its quantiles."""
    array = column(values, what, size)
    names, codes = categories(array, what)
    if len(names) <= 2 * bands or not is_numeric(array):
        return codes
    edges = np.quantile(codes[codes >= 0], np.linspace(0, 1, bands + 1)[1:-1])
    return np.where(codes < 0, -1, np.searchsorted(np.unique(edges), codes))
