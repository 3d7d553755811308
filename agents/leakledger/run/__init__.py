"""`leakledger run`: a small supervisor that owns the workload's exit status, and an auditor that may fail."""
