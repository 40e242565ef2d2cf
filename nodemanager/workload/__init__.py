"""Reads files of requests and traces of jobs, however they were saved."""
