"""The daemon's own core in one thread, in virtual time, from a seed."""
