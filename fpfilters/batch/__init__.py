"""Batch processing of files: input discovery, distribution to workers, and safe writing of outputs."""
