"""evenhand check"""

from cyclopts import App

CHECKS = {
    "data": "Base rates, proxies, targets, measurement, sampling and sources, from one table.",
    "coverage": "Who is covered, against a reference list.",
    "images": "Tell image data sets apart, and train on one and test on another.",
    "objects": "Objects' position and size per class, from boxes or masks.",
    "annotators": "Agreement, and the lean of each rater and of groups of raters.",
    "inherited": "An upstream model's output per group, and the gap that passes through it.",
    "embeddings": "Associations in word vectors or a sentence encoder.",
    "text": "Framing, hedging and identity terms in a corpus or a text model.",
    "cooccurrence": "Which words or labels go with which group, and their amplification.",
    "learning": "How the gaps move across model families and settings.",
    "uncertainty": "Who is turned away by a confidence threshold.",
    "causal": "The direct, indirect and spurious parts of the error rate gaps.",
}

command = App(
    name="check", help="Look for a source of bias in the world, the data or the learning."
)
for position, (name, summary) in enumerate(CHECKS.items()):
    command.command(
        f"evenhand.cli.check.{name}:command", name=name, help=summary, sort_key=position
    )
