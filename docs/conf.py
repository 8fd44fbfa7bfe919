"""Sphinx settings. `make docs` builds the manual, without a network and without running the notebooks."""

import re
from importlib.metadata import version as installed_version

project = "qiskit-qap"
author = copyright = "The qiskit-qap developers"
release = installed_version(project)

extensions = [
    "myst_nb",
    "qiskit_sphinx_theme",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
]
exclude_patterns = ["_build", "**/.ipynb_checkpoints"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
nb_execution_mode = "off"

autodoc_default_options = {
    "members": True,
    "member-order": "bysource",
    "show-inheritance": True,
    "exclude-members": "readout",  # A model's readout is not for users to set.
}
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = True
# Shown by name, since each expands to several lines.
_ALIASES = "ArrayLike Bits Encode Floats Indices Inputs Instances Mask Shapes States"
autodoc_type_aliases = {name: name for name in _ALIASES.split()}
maximum_signature_line_length = 90
napoleon_use_ivar = True
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

copybutton_prompt_text = r">>> |\.\.\. |\$ "
copybutton_prompt_is_regexp = True

html_theme = "qiskit-ecosystem"
html_title = f"{project} {release}"


def _unwrap_aliases(app, what, name, obj, options, *signature_and_result):
    """Within a union or a generic, autodoc prints its placeholder for an alias instead of the name."""
    return tuple(
        text and re.sub(r"TypeAliasForwardRef\('(\w+)'\)", r"\1", text) for text in signature_and_result
    )


def setup(app):
    app.connect("autodoc-process-signature", _unwrap_aliases)
