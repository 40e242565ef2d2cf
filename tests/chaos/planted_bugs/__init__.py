"""Bugs that the fault simulator must find, by subject."""
