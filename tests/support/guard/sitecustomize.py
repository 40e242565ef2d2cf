"""Python imports this as it starts. The folder is on the tests' PYTHONPATH, so their subprocesses are guarded too."""

import os

import network_guard

if log := os.environ.get(network_guard.LOG_VARIABLE):
    network_guard.install(log)
