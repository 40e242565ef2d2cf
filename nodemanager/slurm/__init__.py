"""Slurm, through its own commands: what it wants, what its nodes are doing, and what it must be told."""
