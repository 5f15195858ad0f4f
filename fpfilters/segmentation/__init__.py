"""Foreground segmentation: which blocks of an image belong to the fingerprint."""
