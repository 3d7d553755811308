"""Single allocations and frees, from `run --events all`."""
