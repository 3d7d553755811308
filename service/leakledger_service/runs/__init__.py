"""The list of runs, and the report of each."""
