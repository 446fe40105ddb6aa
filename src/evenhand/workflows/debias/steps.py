"""`debias`, from top to bottom."""

import os
import time
from pathlib import Path
from typing import Any

from torch import nn

from evenhand.core.errors import EvenhandError
from evenhand.core.options import Options, read_toml
from evenhand.core.progress import log
from evenhand.core.provenance import versions
from evenhand.tables.writing import write_csv
from evenhand.vision.data.sources import open_data
from evenhand.vision.evaluation.report import skipped_images, skipped_warning
from evenhand.vision.methods.method import Method
from evenhand.vision.methods.preparation import Prepared, prepare
from evenhand.vision.methods.table import find_method
from evenhand.vision.runs import folder
from evenhand.vision.runs.record import RunRecord
from evenhand.vision.runs.weights import Models, write_weights
from evenhand.vision.settings import Settings
from evenhand.workflows.debias.results import Results
from evenhand.workflows.run import Run


def debias(
    data: Any,
    *,
    out: str | Path,
    method: str | Method | None = None,
    model: str | Path | nn.Module | None = None,
    head: str | None = None,
    config: str | Path | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Run:
    """Train a classifier on `data`, and write the run to the folder `out`.

    `data` is a folder, a manifest, a torch `Dataset`, or a mapping from split names to data sets.
    `model` may be your own module, which is copied and left unchanged; `head` then names its last
    linear layer. `settings` are the flags of `evenhand debias`, and override those in `config`.
    """
    started = time.perf_counter()
    module = model if isinstance(model, nn.Module) else None
    if isinstance(model, str | os.PathLike):
        settings["model"] = os.fspath(model)
    elif model is not None and module is None:
        raise EvenhandError(
            f"model= is a {type(model).__name__}. Give a name, a folder or an nn.Module."
        )
    if method is not None:
        settings["method"] = method.name if isinstance(method, Method) else method
    chosen = _merged(settings, config)
    technique = method if isinstance(method, Method) else find_method(chosen.method)
    options = method_options(technique, chosen)
    if chosen.groups and not technique.uses_groups:
        log.warning(
            "%s does not train with groups, so --group changes nothing. The report shows every "
            "attribute anyway. To train with groups, use --method upweight, gdro, pgi or dfr.",
            technique.name,
        )

    with folder.creating(Path(out), overwrite=overwrite) as unfinished:
        prepared = prepare(open_data(data, for_training=True), chosen, module, head)
        _announce(prepared)
        ready = time.perf_counter()
        results = Results(prepared, technique.name, technique.train(prepared.task, options))
        models = results.models()
        trained = time.perf_counter()
        source = os.fspath(data) if isinstance(data, str | os.PathLike) else "in memory"
        report = results.report(source)
        write_csv(unfinished / folder.SUSPECTS, results.suspects())
        write_weights(unfinished / folder.WEIGHTS, models)
        report.save(unfinished / folder.REPORT_DATA)
        report.save(unfinished / folder.REPORT_PAGE)
        timings = {
            "preparing": ready - started,
            "training": trained - ready,
            "reporting": time.perf_counter() - trained,
        }
        record = _record(results, models, timings)
        (unfinished / folder.RECORD).write_text(record.model_dump_json(indent=1), encoding="utf-8")
    return Run(Path(out), record, models)


def method_options(method: Method, settings: Settings) -> Options:
    return method.options.checked(settings.options, where=f"the options of {method.name}")


def _merged(settings: dict[str, Any], config: str | Path | None) -> Settings:
    stored = {} if config is None else read_toml(config)
    if config is not None:
        Settings.checked(stored, where=str(config))
    for name, value in settings.items():
        nested = isinstance(value, dict) and isinstance(stored.get(name), dict)
        stored[name] = stored[name] | value if nested else value
    return Settings.checked(stored)


def _announce(prepared: Prepared) -> None:
    splits = prepared.splits
    for note in prepared.data.notes:
        log.info("%s", note)
    if broken := prepared.task.pixels.broken:
        log.warning("%s", skipped_warning(skipped_images(prepared.data, broken)))
    sizes = {"train": splits.train, **splits.scored}
    log.info(
        "%d classes. Images: %s.%s",
        len(splits.classes),
        ", ".join(f"{len(rows):,} {name}" for name, rows in sizes.items()),
        " The validation images were cut from the training ones."
        if splits.validation_was_cut
        else "",
    )


def _record(results: Results, models: Models, timings: dict[str, float]) -> RunRecord:
    task = results.prepared.task
    shape, baseline = models.shapes
    return RunRecord(
        method=results.method,
        seed=task.settings.seed,
        classes=task.classes,
        architecture=task.blueprint.architecture,
        preprocessing=task.blueprint.preprocessing,
        model=shape,
        baseline=baseline,
        usual_values=results.usual_values,
        settings=task.settings.model_dump(mode="json"),
        recipe=task.recipe.model_dump(mode="json"),
        data_fingerprint=results.fingerprint,
        versions=versions("torch", "timm", "pillow"),
        timings={name: round(seconds, 2) for name, seconds in timings.items()},
    )
