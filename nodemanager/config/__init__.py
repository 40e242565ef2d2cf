"""Reads the administrator's file."""
