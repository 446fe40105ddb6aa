"""evenhand check images"""

from pathlib import Path
from typing import Annotated

from evenhand.cli.check.flags import AS_FLAGS
from evenhand.cli.output import PRINT_TEXT, Output
from evenhand.workflows.checks.options import ImageOptions

_USUAL = ImageOptions()


def command(
    data: list[Path],
    /,
    *,
    options: Annotated[ImageOptions, AS_FLAGS] = _USUAL,
    output: Output = PRINT_TEXT,
) -> None:
    """Tell image data sets apart, and train on one and test on another.

    Parameters
    ----------
    data
        Folders or manifests of labelled images. With only one, its splits are compared.
    """
    from evenhand.workflows.checks.images import check_images

    output.show(check_images(data, options).report())
