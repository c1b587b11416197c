"""Settings of Sphinx, which ``make docs`` runs."""

project = "rulkit"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxcontrib.mermaid"]
html_theme = "furo"
html_title = "rulkit"
html_show_copyright = False

myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["mermaid", "math"]
myst_heading_anchors = 3

autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
