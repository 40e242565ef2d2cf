"""The narrow interface to a cloud, and its implementations."""
