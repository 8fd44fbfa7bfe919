"""Views of arrays for which a kernel counts no references.

Numba counts a reference, with an atomic instruction, whenever a kernel slices an array or hands it to another
kernel. In short loops over a dozen arrays that takes several times as long as the work itself.
"""

from typing import Any

from numba import extending, types
from numba.core import cgutils

# Numba's own annotations count the typing context among an intrinsic's arguments.
_intrinsic: Any = extending.intrinsic


@_intrinsic
def borrowed(typing_context: Any, arrays: Any) -> Any:
    """An array, or a tuple that holds arrays at any depth, as views that do not own their memory.

    Use it only on a kernel's own arguments, which its caller keeps alive, and do not return the views.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def without_owner(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                # Like the arrays of `numba.carray`, which cannot make a view with strides.
                array = cgutils.create_struct_proxy(kind)(context, builder, value=value)
                array.meminfo = array.meminfo.type(None)
                return array._getvalue()
            if isinstance(kind, types.BaseTuple):
                members: Any = kind
                for index, member in enumerate(members):
                    view = without_owner(member, builder.extract_value(value, index))
                    value = builder.insert_value(value, view, index)
            return value

        return without_owner(arrays, values[0])

    return arrays(arrays), generate
