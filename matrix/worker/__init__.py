"""Runs on the target: Python 3.6, NumPy and one runtime. It measures, and leaves judging to the controller."""
