"""Test a table of decisions for bias between groups."""

import lazy_loader

# Loaded on first use, so that the command's help needs only the settings.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
