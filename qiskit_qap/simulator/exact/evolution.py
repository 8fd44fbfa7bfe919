"""``exp(-i t H)`` on whole states, for a Hamiltonian H whose terms do not commute.

With B for a bound on the norm of H, the Bessel functions J and the Chebyshev polynomials T::

    exp(-i t H) = J_0(t B) + 2 sum over k >= 1 of (-i)^k J_k(t B) T_k(H / B)

Its terms fall faster than exponentially once k passes ``|t B|``, so the sum is exact to rounding.
"""

from __future__ import annotations

import numpy as np

from qiskit_qap.simulator.exact.observables import Observable, States
from qiskit_qap.support import Floats

#: The complex state and adjoint, the sum, and the polynomials of the recurrence with their temporaries.
COPIES_FOR_EVOLUTION = 6
_MOST_TERMS = 100_000


def evolved(hamiltonian: Observable, times: Floats, states: States) -> States:
    """Each of the ``states[instance]`` after its time."""
    from scipy.special import jv  # Slow to import, and seldom needed.

    scaled = hamiltonian.bound * times.astype(float)
    longest = np.abs(scaled).max()
    if longest > _MOST_TERMS:
        raise ValueError(
            "Cannot run the instruction 'PauliEvolution': its terms do not commute, and its time times "
            f"the sum of their coefficients exceeds {_MOST_TERMS:,}."
        )
    total, before, current = jv(0, scaled)[:, None] * states + 0j, np.zeros_like(states), states.copy()
    for k in range(1, int(longest + 11 * longest ** (1 / 3)) + 6):
        # T_1 is x T_0, and after it T_k is 2 x T_(k-1) - T_(k-2).
        before *= -1
        hamiltonian.apply(current, np.full(len(states), min(k, 2) / hamiltonian.bound), before)
        before, current = current, before
        total += 2 * (-1j) ** (k % 4) * jv(k, scaled)[:, None] * current
    return total.astype(states.dtype)
