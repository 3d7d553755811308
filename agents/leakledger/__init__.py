"""The per-host agent and the `leakledger` command."""
