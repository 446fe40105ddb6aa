"""Which images conflict with a shortcut, and choosing a model without group labels."""
