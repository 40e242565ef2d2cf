"""Seeded runs in which everything that can fail does, checked against the cloud's truth."""
