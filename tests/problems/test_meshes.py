import struct

import numpy as np
import pytest

from qiskit_qap.problems import read_points, read_shapes
from qiskit_qap.problems.files.meshes import read_mesh
from qiskit_qap.problems.files.source import Source


def off(vertices, faces, end="\n"):
    rows = [*vertices, *([len(face), *face] for face in faces)]
    return f"OFF\n{len(vertices)} {len(faces)} 0\n" + end.join(" ".join(map(str, row)) for row in rows)


def obj(vertices, faces, corner):
    rows = [*(["v", *vertex] for vertex in vertices), *(["f", *map(corner, face)] for face in faces)]
    return "\n".join("\t".join(map(str, row)) for row in rows)


def ply(vertices, faces, form, *, lists=False, end="\n"):
    """With ``lists``, the vertices also list their cameras, and the faces their texture coordinates."""
    header = ["ply", f"format {form} 1.0", "comment end_header", f"element vertex {len(vertices)}"]
    header += ["property double x", *["property list uchar uint views"] * lists]
    header += ["property float64 y", "property double z", "property uchar red", f"element face {len(faces)}"]
    header += ["property list ushort int vertex_indices", *["property list int float texcoord"] * lists]
    rows = [
        (f"dB{k % 3}IddB", x, k % 3, *range(k % 3), y, z, 10) if lists else ("dddB", x, y, z, 10)
        for k, (x, y, z) in enumerate(vertices)
    ]
    rows += [(f"H{len(f)}i" + "i2f" * lists, len(f), *f, *[2, 0.5, 0.5] * lists) for f in faces]
    text = end.join([*header, "end_header", ""])
    if form == "ascii":
        return text + end.join(" ".join(map(str, row[1:])) for row in rows)
    order = "<" if "little" in form else ">"
    return text.encode() + b"".join(struct.pack(order + row[0], *row[1:]) for row in rows)


WRITERS = [
    (".off", off),
    (".off", lambda *mesh: off(*mesh, end=" ")),
    (".off", lambda *mesh: off(*mesh, end=" 0.5 0.5 1 # Grey\n")),
    (".obj", lambda *mesh: obj(*mesh, lambda k: f"{k + 1}//7")),
    (".obj", lambda vertices, faces: obj(vertices, faces, lambda k: k - len(vertices))),
    (".ply", lambda *mesh: ply(*mesh, "ascii")),
    (".ply", lambda *mesh: ply(*mesh, "ascii", lists=True, end="\r\n")),
    (".ply", lambda *mesh: ply(*mesh, "binary_little_endian") + b"\n"),
    (".ply", lambda *mesh: ply(*mesh, "binary_little_endian", lists=True, end="\r\n")),
    (".ply", lambda *mesh: ply(*mesh, "binary_big_endian", lists=True)),
]
each_format = pytest.mark.parametrize(("suffix", "write"), WRITERS)


def saved(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def area(mesh):
    a, b, c = mesh.vertices[mesh.triangles()].swapaxes(0, 1)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


@pytest.mark.parametrize("sizes", [[], [3], [4, 4], [4, 3, 5], [3, 3, 3, 3, 4], list(range(30, 2, -1))])
@each_format
def test_polygons_of_any_size_and_shape_keep_their_area_at_map_coordinates(tmp_path, suffix, write, sizes):
    rng, vertices, faces, expected = np.random.default_rng(len(sizes)), [[0.0, 0.0, 0.0]], [], 0
    for size in sizes:
        # Corners at random distances around a centre make a concave polygon. Its area is the shoelace sum.
        ring = rng.uniform(0.1, 1, size) * np.exp(2j * np.pi * np.arange(size) / size)
        expected += (ring.conj() * np.roll(ring, -1)).imag.sum() / 2
        faces.append(list(range(len(vertices), len(vertices) + size)))
        plane = np.linalg.qr(rng.normal(size=(3, 2)))[0].T
        vertices += (np.c_[ring.real, ring.imag] @ plane + [500_000, 5_400_000, 300]).tolist()
    mesh = read_mesh(Source(saved(tmp_path / f"mesh{suffix}", write(vertices, faces))))
    assert mesh.vertices.tolist() == vertices
    assert area(mesh) == pytest.approx(expected)


@each_format
def test_no_point_is_drawn_from_the_notch_of_a_concave_face(tmp_path, suffix, write):
    vertices = [(2, 0, 0), (2, 1, 0), (1, 1, 0), (1, 2, 0), (0, 2, 0), (0, 0, 0)]
    path = saved(tmp_path / f"l{suffix}", write(vertices, [range(6)]))
    assert area(read_mesh(Source(path))) == 3
    assert read_shapes(path)[path.name][:, :2].min(axis=1).max() <= 1


@each_format
def test_mixed_faces_that_average_the_size_of_the_first(tmp_path, suffix, write):
    vertices = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0.5, 1.5, 0), (0, 0, 1)]
    path = saved(tmp_path / f"a{suffix}", write(vertices, [[0, 1, 2, 3], [0, 1, 5], [0, 1, 2, 4, 3]]))
    assert area(read_mesh(Source(path))) == 2.75


def test_text_that_is_declared_as_float_keeps_all_its_digits(tmp_path):
    text = ply([(500000.13, 5400000.13, 1)], [], "ascii").replace("double", "float").replace("64", "32")
    assert read_points(saved(tmp_path / "map.ply", text)).tolist() == [[500000.13, 5400000.13, 1]]


@pytest.mark.parametrize("form", ["ascii", "binary_big_endian"])
def test_a_ply_file_that_is_cut_or_does_not_fit_its_header_is_refused(tmp_path, form):
    content = ply(np.eye(4, 3).tolist(), [[0, 1, 2], [0, 1, 2, 3]], form)
    content = content.encode() if form == "ascii" else content
    for damaged, cause in [
        *((content[:end], "damaged") for end in range(3, len(content), 7)),
        (content.replace(b"face 2", b"face 99999999999999"), "truncated"),
        (content.replace(b"face 2", b"face 1"), "more than its header"),
        (content.replace(b"face 2", b"face -2"), "damaged"),
        (content.replace(b"double z", b"double depth"), "x, y and z"),
        (content.replace(b"vertex_indices", b"corners"), "no list vertex_indices"),
        (content.replace(b"face 2", b"face"), "header has the line"),
        (ply([(0, 0, 0)], [[0, 0, 1]], form), "uses vertex 1,"),
        (ply([(0, np.nan, 0)], [], form), "NaN"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read_points(saved(tmp_path / "a.ply", damaged))


def test_normals_that_are_nan_do_not_matter_wherever_the_lines_break(tmp_path):
    path = tmp_path / "flat.off"
    path.write_text("NOFF\n3 1 0\n0 0 0\nnan nan nan\n1 0 0\n0 0 1\n0 2 0\n0 0 1\n3 0 1 2\n")
    assert read_mesh(Source(path)).vertices.tolist() == [[0, 0, 0], [1, 0, 0], [0, 2, 0]]
