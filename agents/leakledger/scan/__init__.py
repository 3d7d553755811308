"""The reachability scan: from outside a process, decides which of its blocks it can still get to."""
