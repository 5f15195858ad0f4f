"""Sphinx configuration. Build with `sphinx-build -W docs build/html`, with the `docs` extra installed."""

from importlib import metadata
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

project = "fpfilters"
release = metadata.version(project)
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx_gallery.gen_gallery"]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]

# The pages use only the Markdown that a Git host renders too.
myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_space = myst_dmath_allow_digits = False
myst_fence_as_directive = ["math"]
myst_heading_anchors = 4

default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autosummary_ignore_module_all = False
autosummary_imported_members = True  # Otherwise the lazily loaded names of fpfilters_nn are omitted.
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    "min_reported_time": 3600,  # Seconds. Hides the run times, which include compilation.
}

html_theme = "pydata_sphinx_theme"
html_title = f"{project} {release}"
html_show_copyright = html_show_sourcelink = False
html_sidebars = {"index": [], "changelog": []}
html_theme_options = {"navbar_align": "left", "show_toc_level": 2}


def append_manual_pages(app: Sphinx, docname: str, source: list[str]) -> None:
    """List every Markdown page in manual.rst, in the order of the README's table. Pages that it lacks come last."""
    if docname == "manual":
        readme = Path(app.srcdir).with_name("README.md").read_text(encoding="utf-8")
        names = sorted({path.stem for path in Path(app.srcdir).glob("*.md")} - {"index", "changelog"})
        names.sort(key=lambda name: readme.rfind(f"(docs/{name}.md)") % (len(readme) + 1))  # -1 becomes the maximum.
        source[0] += "".join(f"   {name}\n" for name in names)


def describe_constant(app: Sphinx, object_type: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    """List the items or keys of a constant, in place of the docstring of its type."""
    if object_type == "data" and isinstance(value, tuple | dict):
        lines[:] = [", ".join(f"``{item!r}``" for item in value), ""]


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", describe_constant)
    app.connect("source-read", append_manual_pages)
