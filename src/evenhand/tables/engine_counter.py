"""Counting rows inside DuckDB or Spark, in SQL that both understand.

SQL reads only plain numbers. Any other value of a column of numbers becomes part of the cell's
key, and is then read or refused by the same code that reads a table in memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evenhand.core.errors import EvenhandError
from evenhand.tables.column import Coded, Column
from evenhand.tables.counts import CellTable, Counts, Request, bin_of, negative_weight, number_in
from evenhand.tables.engines import Engine
from evenhand.tables.groups import GREATEST_AGE, GroupColumn, quantile_edges
from evenhand.tables.numbers import parse_number
from evenhand.tables.score_grid import NUDGE, REACH, ScoreGrid
from evenhand.tables.table import Table

MAX_CELLS = 2_000_000
_ROWS_SEARCHED = 1_000_000


def _double(number: float) -> str:
    # Without an exponent, both engines take a literal for a decimal.
    text = repr(float(number))
    return f"({text})" if "e" in text else f"({text}e0)"


_INFINITY = "CAST('Infinity' AS DOUBLE)"
_NOT_PLAIN = np.array([-np.inf, np.inf, np.nan, np.nan])
"""What the keys -3, -2 and -1 of a column of numbers stand for. The last entry is for the rest."""


@dataclass(frozen=True)
class _Number:
    """A column of numbers in SQL."""

    value: str
    plain: str
    """The condition under which `value` is a finite number that means what it says."""
    rest: str
    """What the column holds otherwise."""
    precision: type[np.floating]
    from_text: bool

    @property
    def otherwise(self) -> str:
        return f"CASE WHEN {self.plain} THEN NULL ELSE {self.rest} END"

    def keys(self, of_plain: str) -> list[str]:
        """A whole number, which is negative unless the value is plain; then, for text, the rest."""
        if self.from_text:
            return [f"CASE WHEN {self.plain} THEN {of_plain} ELSE -1 END", self.otherwise]
        # A second key would slow the count by a third, and could only hold NaN or an infinity.
        infinite = (
            f"WHEN {self.value} = -{_INFINITY} THEN -3 WHEN {self.value} = {_INFINITY} THEN -2"
        )
        return [f"CASE WHEN {self.plain} THEN {of_plain} {infinite} ELSE -1 END"]

    def reaches(self, edge: float) -> str:
        return f"CAST({self.value} >= {_double(float(self.precision(edge)))} AS INT)"


class EngineCounter:
    def __init__(self, engine: Engine, sample: Table) -> None:
        self._engine, self.sample = engine, sample

    def edges(self, part: GroupColumn) -> tuple[float, ...]:
        """Where to cut the column. Empty where its few values can wait to be counted."""
        if part.edges or part.as_text:
            return part.edges
        name = part.column
        many = len(set(self.sample.text(name).tolist())) > GREATEST_AGE + 2
        if not part.quantiles and not (many and self.sample.edges(part)):
            return ()
        number = self._number(name)
        # Edges have six digits, so no more are counted.
        unit = f"power(10, floor(log10(greatest(abs({number.value}), 1e-300))) - 5)"
        keys = [
            f"CASE WHEN {number.plain} THEN round({number.value} / {unit}) * {unit} END",
            number.otherwise,
        ]
        rounded, rest, rows = self._select(keys)
        values = np.where(np.isnan(rounded), self._others(name, rest, rows), rounded)
        return quantile_edges(values, np.asarray(rows), part.quantiles or 4)

    def count(self, request: Request) -> Counts:
        keys = [self._engine.value(name) for name in request.exact]
        for name, edges in request.cut.items():
            number = self._number(name)
            keys += number.keys(" + ".join(["1", *map(number.reaches, edges)]))
        for name, grid in request.scores.items():
            keys += self._score_keys(name, grid)
        for name in request.filled:
            keys += self._number(name).keys("0")
        sums = []
        if request.weight:
            weight = self._number(request.weight)
            keys += weight.keys(f"CAST(sign({weight.value}) AS INT) + 1")
            plain = f"CASE WHEN {weight.plain} THEN {weight.value} ELSE 0e0 END"
            sums = [f"sum({plain})", f"sum(({plain}) * ({plain}))"]
        *found, rows = self._select(keys, sums)
        return self._counts(request, iter(found), np.asarray(rows))

    def _counts(self, request: Request, found: Iterator[Column], rows: np.ndarray) -> Counts:
        def key_and_others(name: str) -> tuple[np.ndarray, np.ndarray]:
            keys = np.asarray(next(found)).astype(np.intp)
            typed = self._engine.holds_numbers(name)
            rest = _NOT_PLAIN[np.minimum(keys + 3, 3)] if typed else next(found)
            return keys, self._others(name, rest, rows)

        columns = {name: next(found) for name in request.exact}
        for name, edges in request.cut.items():
            bins, others = key_and_others(name)
            columns[name] = number_in(np.where(bins < 0, bin_of(others, edges), bins), edges)
        scores = {}
        for name, grid in request.scores.items():
            keys, others = key_and_others(name)
            if whole := self._whole_scores(name, grid):
                keys, others = (
                    np.full_like(keys, -1),
                    np.where(keys < 0, np.nan, keys + whole.start),
                )
            keys = np.where(keys < 0, grid.keys(others, others >= grid.threshold), keys)
            scores[name] = grid.scores(keys)
        blank = {}
        for name in request.filled:
            keys, others = key_and_others(name)
            blank[name] = (keys < 0) & np.isnan(others)
        weight = squares = rows
        if request.weight:
            signs, others = key_and_others(request.weight)
            if (signs == 0).any() or (others < 0).any():
                raise negative_weight(request.weight, self._first_negative(request.weight))
            weight = np.where(signs < 0, others * rows, np.asarray(next(found)))
            squares = np.where(signs < 0, others * others * rows, np.asarray(next(found)))
        table = CellTable(self._engine, columns, rows, self._locate)
        return Counts(table=table, scores=scores, blank=blank, weight=weight, squares=squares)

    def _select(self, keys: list[str], sums: list[str] | None = None) -> list:
        found = self._engine.select(keys, [*(sums or ()), "count(*)"], limit=MAX_CELLS + 1)
        if len(found[-1]) > MAX_CELLS:
            raise EvenhandError(
                f"The columns named form more than {MAX_CELLS:,} combinations of values in "
                f"{self._engine.name}, which is the limit. Is one an identifier? Name fewer "
                "groups at a time, and write numbers without units or separators of thousands."
            )
        return found

    def _score_keys(self, name: str, grid: ScoreGrid) -> list[str]:
        number = self._number(name)
        if whole := self._whole_scores(name, grid):
            held = f"least(greatest({self._engine.value(name)}, {whole.start}), {whole.stop})"
            return number.keys(f"{held} - ({whole.start})")
        step = f"{number.value} * {_double(grid.scale)} + {_double(NUDGE - grid.first)}"
        # DuckDB's least and greatest are slow on floats, so only the ends of the grid use them.
        near = f"abs({number.value} - {_double(grid.threshold)})"
        held = (
            f"CASE WHEN {near} < {_double((REACH - 2) / grid.scale)} THEN {step} "
            f"ELSE least(greatest({step}, 0e0), {_double(2 * REACH)}) END"
        )
        return number.keys(f"2 * floor({held}) + {number.reaches(grid.threshold)}")

    def _whole_scores(self, name: str, grid: ScoreGrid) -> range | None:
        """The grid's span, where scores are integers too few to be worth putting on it in SQL."""
        if not self._engine.holds_integers(name) or grid.digits < 0:
            return None
        ends = np.array([grid.first, grid.first + 2 * REACH]) / grid.scale
        return range(int(ends[0]) - 1, int(ends[1]) + 2)

    def _number(self, name: str) -> _Number:
        engine = self._engine
        column, conditions = engine.value(name), []
        if engine.holds_numbers(name):
            value = rest = f"CAST({column} AS DOUBLE)"
        else:
            text = f"CAST({column} AS STRING)"
            mark = self._mark(name)
            digits = f"replace({text}, ',', '.')" if mark == "," else text
            value, rest = f"TRY_CAST({digits} AS DOUBLE)", text
            conditions.append(f"NOT contains({text}, '_')")
            if mark == "," or (mark is None and not engine.point_is_usual):
                conditions.append(f"NOT contains({text}, '.')")
        for marker in engine.options.missing:
            if (number := parse_number(marker)) is not None and number == number:
                conditions.append(f"{value} <> {_double(number)}")
        whole = engine.holds_integers(name)
        # Parquet's statistics leave NaN out, so DuckDB would skip a test of range, or isnan.
        finite = f"{column} IS NOT NULL" if whole else f"{value} - {value} = 0"
        precision = np.float32 if engine.types[name] == "FLOAT" else np.float64
        plain = " AND ".join([finite, *conditions])
        return _Number(value, plain, rest, precision, from_text=not engine.holds_numbers(name))

    def _mark(self, name: str) -> str | None:
        """The decimal mark, if the options or the first rows give it."""
        if self._engine.options.decimal:
            return self._engine.options.decimal
        marked = any("." in text or "," in text for text in self.sample.text(name).tolist())
        return self.sample.decimal_mark(name) if marked else None

    def _others(self, name: str, rest: Column, rows: np.ndarray) -> np.ndarray:
        """The numbers that SQL left unread, with NaN in every other cell."""
        table = CellTable(self._engine, {name: rest}, rows, self._locate)
        return table.numbers(name, mark=self._mark(name) if isinstance(rest, Coded) else None)

    def _start(self, name: str) -> Table:
        return Table(self._engine, self._engine.fetch([name], _ROWS_SEARCHED))

    def _locate(self, name: str, value: str) -> str:
        start = self._start(name)
        return start.where(name, value) if value in start.text(name) else self._further()

    def _first_negative(self, name: str) -> str:
        negative = self._start(name).numbers(name) < 0
        if not negative.any():
            return self._further()
        return f"{self._engine.place(int(negative.argmax()))} of {self._engine.name}"

    def _further(self) -> str:
        return f"a row of {self._engine.name} after the first {_ROWS_SEARCHED:,}"
