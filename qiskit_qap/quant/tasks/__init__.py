"""What QuAnt can learn. A task gives the network's input and the bit encoding of the answer."""

from qiskit_qap.quant.tasks.base import CustomTask, Examples, Task
from qiskit_qap.quant.tasks.completion import Completion
from qiskit_qap.quant.tasks.matching import GraphMatching
from qiskit_qap.quant.tasks.registration import Registration2D
from qiskit_qap.quant.tasks.rotation import Rotation3D

__all__ = ["Completion", "CustomTask", "Examples", "GraphMatching", "Registration2D", "Rotation3D", "Task"]
