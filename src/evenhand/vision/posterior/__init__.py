"""The sampler, its schedule, the ensemble, its uncertainty, and sharpening."""
