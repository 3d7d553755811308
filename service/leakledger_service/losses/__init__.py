"""Losses by library, summed over runs."""
