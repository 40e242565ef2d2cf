"""Placement and packing: a problem in, a plan out."""
