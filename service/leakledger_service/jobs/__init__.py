"""The runs that share a `job` label, read as one."""
