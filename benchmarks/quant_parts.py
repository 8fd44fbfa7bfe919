"""What QuAnt's benchmarks share: their command line, and their training."""

import argparse
from pathlib import Path

from measuring import show_figures

from qiskit_qap import quant

VARIANTS = "qubo", "diag", "pure"
#: The files in the folder VISION.
WILLOW, SHAPES, MESHES = "willow/quant_willow_test4.npz", "shapes2d/ShapesJSON.zip", "modelnet"


def trained(data, seed, **options):
    """A model with these options, trained on ``data.training`` by its task's recipe."""
    model = quant.QuAnt(data.task, **options, seed=seed)
    quant.train(model, data.training, seed=seed)
    return model


def run(description, *parts):
    """Run the part that the command names. For a seed, a part yields names with their figures."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=named)
    parser.add_argument("vision", type=Path, nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    options = parser.parse_args()
    show_figures(row for seed in options.seeds for row in named[options.part](seed, *options.vision))
