"""`check data`: every check of the world and the data that one table allows."""

from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.checks.data.measurement import measurement_error, missing_values
from evenhand.checks.data.proxies import proxies
from evenhand.checks.data.sampling import population_shares, retention
from evenhand.checks.data.sources import dataset_bias
from evenhand.checks.data.targets import other_targets
from evenhand.checks.evidence import Evidence, conclude, place_in_the_pipeline, unassessed
from evenhand.checks.inputs import Floats
from evenhand.checks.world.historical import base_rates, corrected_labels
from evenhand.core.errors import EvenhandError, unknown_name
from evenhand.core.report import Report
from evenhand.tables.groups import MISSING_GROUP
from evenhand.tables.labels import Labels
from evenhand.tables.numbers import parse_number
from evenhand.tables.options import ReadOptions
from evenhand.workflows.checks.commands import with_commands
from evenhand.workflows.checks.options import DataOptions
from evenhand.workflows.checks.sample import Sample, as_floats, with_origin

MOST_CLASSES = 20
_NEEDS = {
    "data.proxy": "Needs feature columns beside the label and the groups.",
    "data.sampling": "Needs the population's shares (--population), or who stayed in (--stayed).",
    "data.dataset": "Needs a column that names each row's source (--source).",
}


def check_data(table: Any, options: DataOptions, reading: ReadOptions | None = None) -> Report:
    data = TableData(table, options, reading)
    evidence = data.evidence()
    assessed = {claim.kind for found in evidence for claim in found.claims}
    lacking = [unassessed(k, None, needs) for k, needs in _NEEDS.items() if k not in assessed]
    report = conclude("Sources of bias in the data", [*evidence, Evidence("", lacking)])
    return data.with_commands(with_origin(report, [data.sample]))


class TableData:
    """The main table, read once."""

    def __init__(
        self,
        table: Any,
        options: DataOptions,
        reading: ReadOptions | None,
        not_features: tuple[str | None, ...] = (),
    ) -> None:
        self.options = options
        roles = [options.label, *options.groups, options.prediction, options.score]
        roles += [options.corrected_label, options.device, options.source]
        self.sample = sample = Sample(table, roles, reading)
        self.groups = sample.groups(options.groups)
        self.reference = sample.references(options.groups, options.reference)
        self.classes = sample.table.classes(options.label)
        self.labels = self._two_class_labels()
        self.decisions = sample.decisions(options, self.labels) if self.labels else None
        self.stayed = sample.yes_or_no(options.stayed) if options.stayed else None
        others = [sample.split(setting)[1] for setting in options.measured]
        others += [self._target_parts(setting)[0] for setting in options.targets]
        others += [sample.split(options.stayed)[0]] if options.stayed else []
        self.features = sample.features(
            options, [*others, *(sample.split(n)[0] for n in not_features if n)]
        )
        self.population = self._population()
        self._error_tolerances = self._tolerances_of_measurements()

    def _two_class_labels(self) -> Labels | None:
        options, count = self.options, len(self.classes.classes)
        if count > MOST_CLASSES:
            raise EvenhandError(
                f"The label {options.label!r} has {count:,} values, and up to {MOST_CLASSES} "
                "classes are compared. Cut a number into classes first."
            )
        binary_only = options.score or options.corrected_label or options.targets
        if count > 2 and options.positive is None and not binary_only:
            return None
        may_choose = not options.has_decisions
        return self.sample.labels(options.label, options.positive, may_choose=may_choose)

    def evidence(self) -> list[Evidence]:
        found = [*self._world(), *self._specification(), *self._missing(), *self._sampling()]
        found = [evidence.with_tolerance(self.options.tolerance) for evidence in found]
        found += map(self._measurement, self.options.measured)
        return sorted(found, key=place_in_the_pipeline)

    def with_commands(self, report: Report) -> Report:
        return with_commands(
            report, self.sample, self.options, self.labels, self.population, list(self.features)
        )

    def corrected(self) -> Floats | None:
        name = self.options.corrected_label
        return self.sample.like(name, self.labels) if name and self.labels else None

    def _world(self) -> list[Evidence]:
        classes = self.labels or self.classes
        strata = self.sample.columns(self.options.strata) or None
        found = []
        for code in [1] if self.labels else range(len(classes.classes)):
            name = classes.classes[code]
            rates = base_rates.evidence(
                np.where(classes.codes < 0, np.nan, classes.codes == code),
                self.groups,
                strata=strata,
                reference=self.reference,
                outcome=repr(name),
            )
            claims = [replace(c, details=c.details | {"class": name}) for c in rates.claims]
            found.append(replace(rates, claims=claims))
        if self.labels and (corrected := self.corrected()) is not None:
            found.append(
                corrected_labels.evidence(
                    as_floats(self.labels),
                    corrected,
                    self.groups,
                    predictions=self.decisions,
                    reference=self.reference,
                )
            )
        return found

    def _specification(self) -> list[Evidence]:
        found = []
        if self.features:
            found.append(proxies.evidence(self.features, self.groups, seed=self.options.seed))
        if self.labels and self.options.targets:
            targets, cuts = {}, {}
            for setting in self.options.targets:
                name, points = self._target_parts(setting)
                if points or (setting == name and self.sample.table.is_numeric(name)):
                    targets[name], cuts[name] = self.sample.table.numbers(name), points
                else:
                    targets[setting] = self.sample.yes_or_no(setting)
            found.append(
                other_targets.evidence(
                    as_floats(self.labels),
                    targets,
                    self.groups,
                    cuts=cuts,
                    reference=self.reference,
                )
            )
        return found

    def _target_parts(self, setting: str) -> tuple[str, list[float]]:
        name, value = self.sample.split(setting)
        name, points = (name, "") if value else self.sample.split(setting, ":")
        cuts = [parse_number(point.strip()) for point in points.split(",") if points]
        numbers = [cut for cut in cuts if cut is not None and np.isfinite(cut)]
        if len(numbers) < len(cuts):
            raise EvenhandError(
                f"Cannot read the cut points in {setting!r}. Write them as {name}:10,20."
            )
        return name, numbers

    def _missing(self) -> list[Evidence]:
        if not self.features:
            return []
        return [missing_values.evidence(self.features, self.groups, reference=self.reference)]

    def _measurement(self, setting: str) -> Evidence:
        sample, device = self.sample, self.options.device
        name, truth = sample.split(setting)
        found = measurement_error.evidence(
            sample.values(name),
            self.groups,
            truth=sample.values(truth) if truth else None,
            devices=sample.table.text(device) if device else None,
            name=name,
            reference=self.reference,
            tolerance=self._error_tolerances.get(name),
        )
        return found.with_tolerance(self._error_tolerances.get(name, self.options.tolerance))

    def _tolerances_of_measurements(self) -> dict[str, float]:
        measured = [self.sample.split(setting)[0] for setting in self.options.measured]
        found = {}
        for setting in self.options.measured_tolerance:
            name, _, text = setting.rpartition("=")
            number = parse_number(text)
            if not name or number is None or not 0 <= number < np.inf:
                raise EvenhandError(
                    f"A measurement's tolerance is {setting!r}. Write COL=NUMBER, as in weight=0.5."
                )
            if name not in measured:
                raise unknown_name("measured column", name, measured)
            found[name] = number
        return found

    def _population(self) -> dict[str, dict[str, float]]:
        shares: dict[str, dict[str, float]] = {}
        for setting in self.options.population:
            attribute, _, rest = setting.partition("=")
            group, _, share = rest.rpartition("=")
            if group in shares.get(attribute, {}):
                raise EvenhandError(f"The population gives {attribute}={group} twice. Keep one.")
            try:
                shares.setdefault(attribute, {})[group] = float(share if group else "")
            except ValueError:
                raise EvenhandError(
                    f"The population has {setting!r}. Write COL=GROUP=SHARE, as in sex=Female=0.51."
                ) from None
        return shares

    def population_groups(self) -> dict[str, Any]:
        """The groups that the population describes, blank where a row's group is unknown."""
        found = self.groups | self.sample.groups(
            [a for a in self.population if a not in self.groups]
        )
        return {
            name: np.where(
                (found[name] != MISSING_GROUP) | (MISSING_GROUP in shares),
                found[name],
                None,
            )
            for name, shares in self.population.items()
        }

    def _sampling(self) -> list[Evidence]:
        found = []
        if self.population:
            kept = slice(None) if self.stayed is None else self.stayed == 1
            groups = {name: rows[kept] for name, rows in self.population_groups().items()}
            found.append(population_shares.evidence(groups, self.population))
        if self.stayed is not None:
            labels = as_floats(self.labels) if self.labels else None
            found.append(
                retention.evidence(
                    self.stayed, self.groups, labels=labels, reference=self.reference
                )
            )
        if self.options.source:
            found.append(
                dataset_bias.evidence(
                    self.features,
                    self.sample.table.text(self.options.source),
                    labels=as_floats(self.labels or self.classes),
                    seed=self.options.seed,
                )
            )
        return found
