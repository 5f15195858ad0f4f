"""Normalization, and estimation of resolution, ridge orientation and ridge frequency."""
