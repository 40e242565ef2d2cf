"""One module per concern: the events that it records, and what it decides. Rules never call each other."""
