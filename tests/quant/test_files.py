import json
import zipfile

import numpy as np
import pytest
from scipy.io import savemat

from qiskit_qap.problems import brute_force
from qiskit_qap.quant import Registration2D, Rotation3D, read_points, read_shapes, read_willow, split_shapes
from qiskit_qap.quant.datasets import matching_data, rotation_data

POINTS = [[0.5, 1.0], [2.0, -3.0], [4.0, 0.25]]
SQUARE = "OFF\n4 1 0\n0 0 0\n2 0 0\n2 1 0\n0 1 0\n4 0 1 2 3\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps({"points": [{"y": y, "x": x} for x, y in POINTS], "triangles": []})),
        ("a.JSON", "\ufeff" + json.dumps(POINTS)),
        ("a.txt", "# points\r\n0.5 1\r\n2 -3\r\n\r\n4\t.25\r\n# triangles\r\n0 1 2\r\n"),
        ("house1", "  5.0e-001  1.0e+000\n  2 -3\n  4 0.25"),
        ("a.txt", "x y\n0.5 1\n2 -3\n4 0.25\n"),
        ("a.txt", "0.5, 1\n2, -3\n4, 0.25\n"),
        ("a.csv", "Outline\n\nid;Y (mm);X (mm)\n1;1;0,5\n2;-3;2\n3;0,25;4\n"),
        ("a.csv", "#,x,y\n1,0.5,1\n# A remark\n2,2,-3\n3,4,0.25\n"),
        ("a.csv", "u,v\n0.5,1\n2,-3\n4,0.25\n"),
    ],
)
def test_each_spelling_gives_the_same_points(tmp_path, name, text):
    assert read_points(write(tmp_path / name, text)).tolist() == POINTS


def test_binary_point_files(tmp_path):
    np.save(tmp_path / "a.npy", POINTS)
    savemat(tmp_path / "a.mat", {"pts_coord": np.transpose(POINTS)})
    assert read_points(tmp_path / "a.npy").tolist() == read_points(tmp_path / "a.mat").tolist() == POINTS


@pytest.mark.parametrize(
    "text",
    [
        SQUARE,
        SQUARE.replace("OFF\n", "OFF"),
        "# A square\r\n" + SQUARE.replace("OFF", "COFF").replace(" 0\n", " 0 # flat\r\n\r\n"),
        SQUARE.replace("2 1 0", "2 1 0 255 0 0").replace("2 3\n", "2 3 0.5 0.5 0.5"),
    ],
)
def test_a_mesh_gives_its_vertices_or_an_even_sample_of_its_surface(tmp_path, text):
    path = write(tmp_path / "square.off", text)
    assert read_points(path).tolist() == [[0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0]]
    sample = read_shapes(path)["square.off"]
    np.testing.assert_allclose(sample.mean(axis=0), [1, 0.5, 0], atol=0.04)
    np.testing.assert_allclose(sample.var(axis=0), [4 / 12, 1 / 12, 0], atol=0.02)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.off", "", "empty"),
        ("a.off", "OFF\n0 0 0\n", "no vertices"),
        ("a.off", "OFF\n", "numbers of vertices"),
        ("a.off", "ply\n", "does not start with OFF"),
        ("a.off", SQUARE[:-16], "truncated"),
        ("a.off", SQUARE[:-3], "Line 7.*no face"),
        ("a.off", SQUARE.replace("4 1 0", "99999999999 1 0"), "truncated"),
        ("a.off", SQUARE.replace("2 3\n", "2 4\n"), "Line 7.*vertex 4"),
        ("a.off", SQUARE.replace("2 0 0", "2 0"), "Line 4.*3 coordinates"),
        ("a.off", SQUARE.replace("2 0 0", "2 nan 0"), "Line 4.*finite"),
        ("a.json", '{"points": []}', "point set is empty"),
        ("a.json", '{"points": [', "no JSON"),
        ("a.json", '{"shape": 1}', '"points"'),
        ("a.json", '[{"x": 1, "y": 2}, {"x": 1}]', "real numbers"),
        ("a.json", "[[1, null]]", "NaN"),
        ("a.txt", "# points\n# triangles\n0 1 2\n", "empty"),
        ("a.txt", "1 2\n3\n", "Line 2, column 2"),
        ("a.txt", "1 2 3 4\n", "2 or 3 coordinates"),
        ("a.csv", "x,y\n", "No rows follow"),
        ("a.csv", "x,y\n1,2\n3,\n", "Line 3"),
        ("a.csv", "x,y\n1,5,2,5\n", "Line 2 has 4 cells"),
        ("a.csv", "x,y\n1,2\n#DIV/0!,3\n", "Line 3"),
        ("a.txt", "1 2\n#N/A 3\n", "Line 2"),
        ("a.npy", "text", "damaged"),
        ("a.mat", "text", "damaged"),
        ("a.stl", "solid", "must end in"),
    ],
)
def test_a_broken_or_empty_file_is_named_with_its_fault(tmp_path, name, text, cause):
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        read_points(write(tmp_path / name, text))


def test_folders_and_zip_files_skip_what_is_no_shape_and_name_what_is_broken(tmp_path):
    for name in ("README.txt", "LICENSE", ".DS_Store", "photo.png"):
        write(tmp_path / name, "no shape")
    with pytest.raises(ValueError, match="holds no shapes"):
        read_shapes(tmp_path)
    write(tmp_path / "chair" / "train" / "a.off", SQUARE)
    with zipfile.ZipFile(tmp_path / "more.zip", "w") as archive:
        archive.writestr("Shapes/b.json", json.dumps(POINTS))
        archive.writestr("__MACOSX/Shapes/._b.json", "no shape")
    assert list(read_shapes(tmp_path)) == ["chair/train/a.off", "more.zip/Shapes/b.json"]
    with zipfile.ZipFile(tmp_path / "more.zip", "a") as archive:
        archive.writestr("Shapes/c.json", "[]")
    with pytest.raises(ValueError, match=r"more\.zip.Shapes.c\.json: The point set is empty"):
        read_shapes(tmp_path)
    with pytest.raises(ValueError, match="no zip file"):
        read_shapes(write(tmp_path / "more.zip", "text"))


def test_no_copy_of_a_test_shape_is_trained_on():
    shapes = {f"shape{i}": points for i, points in enumerate(np.random.default_rng(0).random((8, 20, 2)))}
    copies = {f"copy of {name}": (100 * points + 7).round(3) for name, points in shapes.items()}
    training, test = split_shapes(shapes | copies, 0.25, seed=0)
    assert (len(training), len(test)) == (6, 2)
    assert {*training, *test} == set(shapes)
    with pytest.raises(ValueError, match="two different shapes"):
        split_shapes({"a": POINTS, "b": POINTS}, 0.5)


def test_willows_index_is_item_major(tmp_path):
    partners, W = [1, 2, 0], np.zeros((1, 9, 9))
    for item, place in enumerate(partners):
        W[0, 3 * item + place, 3 * item + place] = -1
    np.savez(tmp_path / "w.npz", W=W, perm=[partners])
    assert brute_force(read_willow(tmp_path / "w.npz").instances)[0].tolist() == [partners]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"K": np.eye(4)}, "found 'K'"),
        ({"W": np.zeros((2, 4, 4)), "perm": [[0, 1]]}, "shapes"),
        ({"W": np.zeros((1, 4, 4)), "perm": [[1, 2]]}, "permutation of 0 to 1"),
        ({"W": np.array([None]), "perm": [[0, 1]]}, "pickled"),
    ],
)
def test_a_bad_willow_file_is_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "w.npz", **arrays)
    with pytest.raises(ValueError, match=cause):
        read_willow(tmp_path / "w.npz")


def test_the_public_willow_files(data):
    examples = read_willow(data / "vision/willow/quant_willow_test4.npz")
    assert (brute_force(examples.instances)[0] == examples.answers).all(axis=1).sum() == 817  # 96.6% of 846.
    dataset = matching_data(data / "vision/willow")
    assert (len(dataset.training), len(dataset.test)) == (564, 282)
    assert not {p.K.tobytes() for p in dataset.training.instances} & {
        p.K.tobytes() for p in dataset.test.instances
    }
    assert read_points(data / "vision/willow/mat_samples/Cars_030a.mat").shape == (10, 2)
    house = matching_data(data / "vision/cmu_house", count=10, seed=0)
    assert house.task.rate(house.task.classical(house.test.instances), house.test) > 0.7


def test_the_public_shapes_and_meshes(data):
    glued = read_points(data / "vision/odd_files/glued_header_bathtub_0002.off")
    assert glued.shape == (700, 3)
    assert rotation_data(Rotation3D(), data / "vision/modelnet", count=1).source.startswith(
        "9 training and 3 test"
    )
    # Both zip files hold the same 1,256 shapes, of which three repeat others.
    assert rotation_data(Registration2D(), data / "vision/shapes2d", count=1).source.startswith(
        "940 training and 313 test"
    )
