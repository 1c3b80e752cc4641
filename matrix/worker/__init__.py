"""Runs on the target, on Python 3.6 or later. Imports nothing else from matrix."""
