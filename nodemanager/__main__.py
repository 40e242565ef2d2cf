"""`python -m nodemanager`."""

from nodemanager.cli.main import main

main()
