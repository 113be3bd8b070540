"""The method, as batched tensor code: views, distances, densities, perturbations and training."""
