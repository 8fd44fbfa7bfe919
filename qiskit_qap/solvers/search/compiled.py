"""How the search's kernels are compiled."""

from transpile_passes.jit import jit

#: For a function that allocates nothing and returns no array. Counting references to the arrays of a named
#: tuple would take longer than the small kernels' own work.
kernel = jit(_nrt=False)
