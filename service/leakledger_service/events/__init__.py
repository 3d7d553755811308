"""Takes batches in, and keeps the events that still stand."""
