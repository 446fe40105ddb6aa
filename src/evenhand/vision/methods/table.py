"""Every method, by name."""

from evenhand.core.errors import unknown_name
from evenhand.vision.methods import bayes, epiwt, erm, sharpen
from evenhand.vision.methods.method import Method

METHODS = {
    module.METHOD.name: module.METHOD
    for module in (
        erm,
        bayes,
        sharpen,
        epiwt,
    )
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise unknown_name("method", name, METHODS)
    return METHODS[name]
