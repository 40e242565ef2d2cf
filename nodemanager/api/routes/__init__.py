"""One module for each noun of the API. Each ends with the table of its routes and their rules."""
