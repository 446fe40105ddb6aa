"""The run folder. It appears whole or not at all, and takes an old one's place only if asked."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from evenhand.core.errors import EvenhandError
from evenhand.vision.runs.record import FORMAT_VERSION, RunRecord

RECORD, WEIGHTS, SUSPECTS = "run.json", "model.safetensors", "suspects.csv"
REPORT_PAGE, REPORT_DATA = "report.html", "report.json"
FILES = (WEIGHTS, SUSPECTS, REPORT_DATA, REPORT_PAGE, RECORD)


@contextmanager
def creating(out: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a folder beside `out` to fill. Its files become the run once the block ends."""
    _check_target(out, overwrite)
    out = out.resolve()
    unfinished = out.with_name(f"{out.name}.unfinished")
    lock = FileLock(out.with_name(f".{out.name}.lock"), timeout=0)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with lock:
            try:
                shutil.rmtree(unfinished, ignore_errors=True)
                unfinished.mkdir()
                yield unfinished
                _publish(unfinished, out)
            finally:
                shutil.rmtree(unfinished, ignore_errors=True)
                Path(lock.lock_file).unlink(missing_ok=True)
    except Timeout:
        raise EvenhandError(f"Another run is writing to {out}. Name another folder.") from None
    except OSError as error:
        raise EvenhandError(f"Cannot write the run {out}: {error.strerror or error}.") from None


def _check_target(out: Path, overwrite: bool) -> None:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not (out / RECORD).is_file():
        raise EvenhandError(f"{out} exists and is not a run. Name a new or empty folder as --out.")
    if not overwrite:
        raise EvenhandError(f"{out} already holds a run. Name another folder, or add --overwrite.")


def _publish(unfinished: Path, out: Path) -> None:
    for name in FILES:
        with (unfinished / name).open("rb+") as file:
            os.fsync(file.fileno())
    if not out.exists():
        unfinished.rename(out)
        return
    # An existing folder may hold the user's own files, or be their working folder, so it stays.
    # Without its record it is no run, so a kill here cannot leave a mix that loads.
    (out / RECORD).unlink(missing_ok=True)
    for name in FILES:
        shutil.move(unfinished / name, out / name)


def read_record(folder: Path) -> RunRecord:
    path = folder / RECORD
    if not path.is_file():
        found = f"it has no {RECORD}" if folder.is_dir() else "there is no such folder"
        raise EvenhandError(f"{folder} is not a run: {found}. Give the --out of `evenhand debias`.")
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise EvenhandError(
                f"{folder} has format version {stored['format_version']}, and this evenhand reads "
                f"up to {FORMAT_VERSION}. Upgrade evenhand."
            )
        return RunRecord.model_validate(stored)
    except OSError as error:
        raise EvenhandError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValidationError, ValueError, KeyError, TypeError):
        raise EvenhandError(f"{path} is damaged. Copy the run again, or train it again.") from None
