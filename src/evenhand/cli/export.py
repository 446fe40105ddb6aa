"""evenhand export"""

from pathlib import Path

from evenhand.core.progress import log


def command(run: Path, /, *, onnx: Path) -> None:
    """Write a run as one ONNX file, which gives probabilities and uncertainty for any batch size.

    Parameters
    ----------
    run
        A run folder from `debias`.
    onnx
        The file to write. Its name ends in .onnx.
    """
    from evenhand.workflows.run import load

    load(run).export(onnx=onnx)
    log.info("Wrote %s, which gives the run's own answers under onnxruntime.", onnx)
