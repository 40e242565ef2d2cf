"""The pykka shell around the core."""
