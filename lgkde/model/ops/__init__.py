"""Tensor routines that know nothing of the method."""
