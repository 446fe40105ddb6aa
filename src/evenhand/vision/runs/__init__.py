"""The run folder: save, load, predict, export."""
