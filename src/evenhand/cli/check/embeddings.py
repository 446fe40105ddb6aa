"""`evenhand check embeddings`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evenhand.cli.output import PRINT_TEXT, Output
from evenhand.workflows.language.options import EmbeddingOptions

_DEFAULTS = EmbeddingOptions()


def command(
    vectors: str,
    /,
    *,
    options: Annotated[EmbeddingOptions, Parameter(name="*")] = _DEFAULTS,
    debias: Path | None = None,
    output: Output = PRINT_TEXT,
) -> None:
    """Test word vectors or a sentence encoder for the associations that they inherited.

    Parameters
    ----------
    vectors
        A word2vec, GloVe or fastText file, or a sentence encoder: hf:NAME or a folder.
    debias
        Write hard-debiased vectors to this file in the format read, and test what remains.
    """
    from evenhand.workflows.language.embeddings import check_embeddings, debias_embeddings

    if debias is None:
        output.show(check_embeddings(vectors, options))
    else:
        output.show(debias_embeddings(vectors, debias, options))
