"""One module per mitigation method."""
