"""Files and data frames as validated columns, or as counts per group."""
