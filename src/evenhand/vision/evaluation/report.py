"""The report on a model's scores, which a training run then adds to."""

from evenhand.core.report import Report, Rows
from evenhand.vision.data.dataset import ImageSet, some_of
from evenhand.vision.evaluation.accuracy import headline, overview, per_class
from evenhand.vision.evaluation.certainty import certainty_section, unfamiliarity
from evenhand.vision.evaluation.comparison import Comparison
from evenhand.vision.evaluation.groups import gap_findings, group_results, group_section


def scores_report(
    title: str, comparisons: list[Comparison], data: ImageSet, broken: dict[int, str], read: int
) -> Report:
    """The first comparison gives the findings and the charts."""
    first = comparisons[0]
    detailed = [found for found in comparisons if found.split.startswith("test")] or [first]
    sections = [overview(comparisons), *map(per_class, detailed)]
    sections += [group_section(found) for found in detailed if found.attributes]
    skipped = skipped_images(data, broken)
    return Report(
        title=title,
        summary=[*map(headline, detailed), *unfamiliarity(comparisons)],
        warnings=[skipped_warning(skipped)] if skipped else [],
        rows=Rows(
            read=read,
            used=read - len(broken),
            left_out={"broken image": len(broken)} if broken else {},
        ),
        groups=group_results(first),
        findings=gap_findings(first),
        metrics={
            "splits": {found.split: found.metrics() for found in comparisons},
            "skipped": dict(skipped),
        },
        sections=[*sections, certainty_section(comparisons)],
        provenance={"Assumed": " ".join(data.notes)} if data.notes else {},
    )


def skipped_images(data: ImageSet, broken: dict[int, str]) -> dict[str, str]:
    return {data.paths[row]: reason for row, reason in sorted(broken.items())}


def skipped_warning(skipped: dict[str, str]) -> str:
    named = [f"{path} ({reason})" for path, reason in skipped.items()]
    images = "image" if len(named) == 1 else "images"
    return f"Skipped {len(named):,} broken {images}: {some_of(named, 20)}."
