"""A cloud node manager for batch work that needs disk."""
