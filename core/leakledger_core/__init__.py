"""Events, reports and blame. Pure: nothing here does I/O."""
