"""Sphinx settings. Build with ``sphinx-build -W doc doc/_build``."""

import sklearn_cbss

project = "sklearn-cbss"
author = "the sklearn-cbss developers"
copyright = f"2027, {author}"
release = sklearn_cbss.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "examples"]
templates_path = ["_templates"]
default_role = "literal"

autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "capture_repr": ("_repr_html_",),  # the audio players, and no other object
    "download_all_examples": False,
    "write_computation_times": False,
    "within_subsection_order": "FileNameSortKey",
}

html_theme = "pydata_sphinx_theme"
html_title = project
html_theme_options = {"header_links_before_dropdown": 5}
