"""Each site's counters over time, and memory by library from them."""
