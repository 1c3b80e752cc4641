"""Sweep files and inventories: schema, loading and messages."""
