"""Fails the test that leaks GPU memory."""
