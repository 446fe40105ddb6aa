"""`benchmark`, from top to bottom."""

from pathlib import Path
from typing import Any

from evenhand.core.errors import EvenhandError
from evenhand.core.progress import log
from evenhand.core.report import Report
from evenhand.tables.writing import write_csv
from evenhand.vision.runs.folder import RECORD
from evenhand.workflows.benchmark.adapting import adapted
from evenhand.workflows.benchmark.board import Board
from evenhand.workflows.benchmark.material import find_material
from evenhand.workflows.benchmark.options import BenchmarkOptions
from evenhand.workflows.benchmark.plan import Plan, read_plan
from evenhand.workflows.benchmark.reporting import board_report
from evenhand.workflows.benchmark.search import Search
from evenhand.workflows.benchmark.sheets import sheets


def benchmark(preset: str | Path | Plan, /, *, out: str | Path, **options: Any) -> Report:
    """Train whatever `out` holds no result of yet, and write the tables there."""
    chosen, out = BenchmarkOptions.checked(options), Path(out)
    plan = adapted(preset if isinstance(preset, Plan) else read_plan(preset), chosen)
    if out.is_file() or (out / RECORD).exists():
        raise EvenhandError(f"{out} is a file or a run. Name a folder of its own as --out.")
    wanted = {name: _rows_to_train(plan, name, chosen) for name in plan.data}
    # All data first, so that a missing ingredient shows at once, and not after hours.
    materials = {}
    for name, data in plan.data.items():
        if found := find_material(name, data, out, chosen, may_generate=bool(wanted[name])):
            materials[name] = found
        elif wanted[name]:
            log.warning("%s is not run. To run it, add --data %s=PATH.", name, name)
    entries = {
        name: Search(
            plan=plan, name=name, material=material, out=out, options=chosen, trained=wanted[name]
        ).entries()
        for name, material in materials.items()
    }
    if others := sorted({path.name for path in out.glob("results/*/*/")} - plan.rows.keys()):
        log.warning("The tables leave out %s. Repeat --method to show it.", ", ".join(others))
    board = Board(plan, materials, entries)
    tables = sheets(board)
    report = board_report(board, tables, trial=chosen.trial)
    for sheet in tables:
        write_csv(out / f"{sheet.name}.csv", sheet.columns())
    for suffix in ("md", "json", "html"):
        report.save(out / f"report.{suffix}")
    return report


def _rows_to_train(plan: Plan, data: str, options: BenchmarkOptions) -> set[str]:
    if options.tables_only or (options.only and data not in options.only):
        return set()
    rows = [row for row in plan.data[data].rows if row in options.rows or not options.rows]
    return {name for row in rows for name in plan.lineage(row)}
