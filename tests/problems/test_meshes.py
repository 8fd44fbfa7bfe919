import numpy as np
import pytest

from qiskit_qap.problems.files.meshes import read_mesh
from qiskit_qap.problems.files.source import Source


def off(vertices, faces, end="\n"):
    rows = [*vertices, *([len(face), *face] for face in faces)]
    return f"OFF\n{len(vertices)} {len(faces)} 0\n" + end.join(" ".join(map(str, row)) for row in rows)


def obj(vertices, faces, corner):
    rows = [*(["v", *vertex] for vertex in vertices), *(["f", *map(corner, face)] for face in faces)]
    return "\n".join("\t".join(map(str, row)) for row in rows)


@pytest.mark.parametrize("count", [0, 1, 30])
@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".off", off),
        (".off", lambda *mesh: off(*mesh, end=" ")),
        (".off", lambda *mesh: off(*mesh, end=" 0.5 0.5 1 # Grey\n")),
        (".obj", lambda *mesh: obj(*mesh, lambda k: f"{k + 1}//7")),
        (".obj", lambda *mesh: obj(*mesh, lambda k: k - 12)),
    ],
)
def test_faces_of_any_size_become_fans(tmp_path, suffix, write, count):
    rng, path = np.random.default_rng(count), tmp_path / f"mesh{suffix}"
    vertices = rng.normal(size=(12, 3)).tolist()
    faces = [rng.permutation(12)[: rng.integers(3, 7)].tolist() for _ in range(count)]
    path.write_text(write(vertices, faces))
    mesh = read_mesh(Source(path))
    assert mesh.vertices.tolist() == vertices
    assert mesh.triangles.tolist() == [[f[0], *f[k : k + 2]] for f in faces for k in range(1, len(f) - 1)]


def test_normals_that_are_nan_do_not_matter_wherever_the_lines_break(tmp_path):
    path = tmp_path / "flat.off"
    path.write_text("NOFF\n3 1 0\n0 0 0\nnan nan nan\n1 0 0\n0 0 1\n0 2 0\n0 0 1\n3 0 1 2\n")
    assert read_mesh(Source(path)).vertices.tolist() == [[0, 0, 0], [1, 0, 0], [0, 2, 0]]
