"""Networks as a backbone and a linear head."""
