import gymnasium as gym
import numpy as np
import pytest
from sklearn.utils import murmurhash3_32

import cb_gym
from cb_gym.data.formats.sparse_text import parse_line
from cb_gym.data.table import load_table


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "data").write_text(text)
        return path

    return save


def test_a_vw_line_has_a_label_a_tag_and_weighted_namespaces():
    assert parse_line("2 0.5 tag|a:2 x:1.5 y |b c:red | z") == (
        ["2", "0.5"],
        [("a^x", 3.0), ("a^y", 2.0), ("b^c:red", 1.0), ("z", 1.0)],
    )


def test_vw_costs_allow_only_the_arms_that_they_name(saved):
    path = saved("1:1.0 2:0.0 3:2.0 | a b\n1:1.0 2:0.5 | b\n")
    block = gym.make("cb_gym/Table-v0", data=path, shuffle=False).problem.block(0, 0, 2)
    assert block.losses.tolist() == [[1, 0, 2], [1, 0.5, 2]]
    assert block.masks.tolist() == [[True, True, True], [True, True, False]]


def test_vw_weights_are_not_ignored_in_silence(saved):
    with pytest.warns(cb_gym.CBGymWarning, match="1 example.* weight"):
        load_table(saved("1 2.0 | a\n2 | b\n"))


@pytest.mark.parametrize("text", ["2,10 1:1\n3 2:1\n", "2,10 | a\n3 | b\n"])
def test_commas_part_several_labels(saved, text):
    target = load_table(saved(text)).target
    assert (target.names, target.losses.tolist()) == (("2", "3", "10"), [[0, 1, 0], [1, 0, 1]])


@pytest.mark.parametrize(("mark", "names"), [("-C 2", ("a", "b")), ("-C -2", ("b", "c"))])
def test_an_arff_file_may_name_its_labels(saved, mark, names):
    attributes = "".join(f"@attribute {name} {{0,1}}\n" for name in "abc")
    path = saved(f"@relation 'r: {mark}'\n{attributes}@data\n{{0 1}}\n{{1 1,2 1}}\n")
    assert load_table(path).target.names == names


def test_a_huge_index_costs_no_memory(saved):
    table = load_table(saved("1 7:2 99999999999:3\n2 7:1\n"), scale=False)
    assert (table.feature_names, table.contexts.tolist()) == (
        ("7", "99999999999"),
        [[2, 3], [1, 0]],
    )


@pytest.mark.parametrize("form", ["libsvm", "arff"])
def test_sparse_features_past_the_width_are_hashed(saved, form):
    expected = np.zeros((2, 4))
    for index in range(10):
        expected[index % 2, murmurhash3_32(str(index), positive=True) % 4] += index + 1
    rows = [[(index, index + 1) for index in range(row, 10, 2)] for row in (0, 1)]
    if form == "libsvm":
        lines = [f"{y} " + " ".join(f"{i}:{x}" for i, x in row) for y, row in enumerate(rows)]
    else:
        lines = [f"@attribute {index} real" for index in range(10)]
        lines += ["@attribute y {a,b}", "@data"]
        for y, row in zip("ab", rows, strict=True):
            lines.append("{" + "".join(f"{i} {x}," for i, x in row) + f"10 {y}}}")
    table = load_table(saved("\n".join(lines)), hash_width=4)
    np.testing.assert_array_equal(table.contexts, expected)


def test_json_objects_are_flattened_and_lists_are_vectors_tags_or_labels(saved):
    path = saved(
        '{"u": {"age": 30}, "v": [1, 2], "t": ["a", "b"], "y": ["p", "q"]}\n'
        '{"u": {"age": 40}, "v": [3, 4], "t": [], "y": ["q"]}\n'
    )
    table = load_table(path, scale=False)
    assert table.feature_names == ("u.age", "v[0]", "v[1]", "t has a", "t has b")
    assert table.contexts.tolist() == [[30, 1, 2, 1, 1], [40, 3, 4, 0, 0]]
    assert table.target.losses.tolist() == [[0, 0], [1, 0]]
