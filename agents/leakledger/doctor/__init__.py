"""Checks that this machine can be audited: its system, its GPU drivers, and each back end end to end."""
