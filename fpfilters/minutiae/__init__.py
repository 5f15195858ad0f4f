"""Minutia and singular point extraction, and template formats."""
