import numpy as np
from qiskit.circuit import ParameterVector

from qiskit_qap.runtime.compilation import Angles
from qiskit_qap.simulator import angles

P = ParameterVector("p", 4)


def assert_evaluates_as_qiskit_binds(expressions, values):
    bound = [[e.bind_all(dict(zip(P, row, strict=True))) for e in expressions] for row in values]
    np.testing.assert_allclose(Angles(expressions, P)(values), bound, atol=1e-12)


def test_quadratic_angles_are_multiplied_out(monkeypatch):
    monkeypatch.setattr(angles, "_anonymise", None)
    rng = np.random.default_rng(0)

    def linear():
        return rng.normal() + sum(rng.normal() * P[k] for k in rng.integers(4, size=3).tolist())

    expressions = [linear() * linear() / 4 - linear() * linear() + linear() for _ in range(30)]
    assert_evaluates_as_qiskit_binds(
        [*expressions, P[0], P[1] * P[1], P[0] - P[0] - 1], rng.normal(size=(3, 4))
    )


def test_other_angles_are_not_taken_for_quadratic():
    a, b, c, _ = P
    expressions = [a * b * c, a**3, abs(a) * b, a.sign() * b, a / b, (a * b).sin(), a * b + c.cos()]
    assert_evaluates_as_qiskit_binds(expressions, np.random.default_rng(0).normal(size=(5, 4)))
