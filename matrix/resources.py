"""Folders that sit beside the package in a checkout, and inside it in the wheel."""

from pathlib import Path

PACKAGE = Path(__file__).parent
_ROOT = PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent
TEMPLATES = _ROOT / "templates"
DEMO_INVENTORY = _ROOT / "hosts" / "demo.toml"
