"""Pictures that show what a model relies on."""
