"""A table reduced to cells: one for each combination of values, with the rows that it holds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from evenhand.core.errors import EvenhandError
from evenhand.tables.column import Column
from evenhand.tables.score_grid import ScoreGrid
from evenhand.tables.source import Source
from evenhand.tables.table import Table


@dataclass(frozen=True, kw_only=True)
class Request:
    """What tells one cell from another."""

    exact: tuple[str, ...]
    cut: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """Columns of numbers, and the edges of their bins."""
    scores: Mapping[str, ScoreGrid] = field(default_factory=dict)
    filled: tuple[str, ...] = ()
    """Columns of numbers of which it only matters whether a row has one."""
    weight: str | None = None


class CellTable(Table):
    """Cells, which read as a table whose row `i` stands for `repeats[i]` rows of the source."""

    repeats: np.ndarray

    def __init__(
        self,
        source: Source,
        columns: dict[str, Column],
        repeats: np.ndarray,
        locate: Callable[[str, str], str],
    ) -> None:
        super().__init__(source, columns)
        self.repeats, self._locate = repeats, locate

    def where(self, name: str, value: str) -> str:
        return self._locate(name, value)


@dataclass(frozen=True, kw_only=True)
class Counts:
    """Every array has one entry for each cell."""

    table: CellTable
    """The exact columns, and for each cut column a number from the cell's bin."""
    scores: dict[str, np.ndarray]
    """On the grid. NaN is missing."""
    blank: dict[str, np.ndarray]
    """For each `filled` column, where it is missing."""
    weight: np.ndarray
    """The sum of the weights: the rows, if there are none; 0 or NaN only if all of them are."""
    squares: np.ndarray
    """The sum of the squared weights."""


def bin_of(values: np.ndarray, edges: tuple[float, ...]) -> np.ndarray:
    """Each number's bin, counted from 1, or 0 where it is missing."""
    bins = np.searchsorted(np.array(edges, dtype=values.dtype), values, side="right") + 1
    return np.where(np.isnan(values), 0, bins)


def number_in(bins: np.ndarray, edges: tuple[float, ...]) -> np.ndarray:
    return np.array([np.nan, np.nextafter(edges[0], -np.inf), *edges])[bins]


def negative_weight(name: str, place: str) -> EvenhandError:
    return EvenhandError(
        f"Column {name!r} has a negative weight on {place}. Weights must be 0 or more."
    )
