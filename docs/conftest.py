"""Collect the pages as doctests, except those whose optional dependency is not installed."""

from importlib.util import find_spec

REQUIRED_PACKAGES = {"clusters.md": "dask", "evaluation.md": "nbis", "network.md": "torch", "network-study.md": "torch"}

collect_ignore = [page for page, package in REQUIRED_PACKAGES.items() if not find_spec(package)]
collect_ignore += ["conf.py", "gallery", "reference"]  # The configuration and the generated sources of the site.
