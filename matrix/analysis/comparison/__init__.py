"""Cells against each other: equal failures, what separates them from passes, and the upgrade gate."""
