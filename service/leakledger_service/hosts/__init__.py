"""The nodes that run a daemon, each as its latest heartbeat describes it."""
