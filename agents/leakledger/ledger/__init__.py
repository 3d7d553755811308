"""Reads the ledger that the native library keeps inside each audited process."""
