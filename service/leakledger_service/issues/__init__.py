"""Findings with one fingerprint, followed across runs and hosts. `tracking` is the place to start."""
