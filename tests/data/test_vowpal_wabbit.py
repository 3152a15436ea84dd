"""What Vowpal Wabbit reads is read the same, or refused by name. Its own parser is the judge."""

import json

import gymnasium as gym
import numpy as np
import pytest

import cb_gym
from cb_gym import CBGymWarning, InputError, fit_policy, read_log
from cb_gym.data.formats.sparse_text import parse_line
from cb_gym.data.table import load_table


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "data").write_text(text)
        return path

    return save


def parsed(arguments, texts):
    workspace = pytest.importorskip("vowpalwabbit").Workspace(f"{arguments} --quiet --noconstant")
    return [workspace.parse(text) for text in texts]


@pytest.mark.parametrize(
    "line",
    ["ex3| c", "1| c", "1 2| c", "1 'a | c", "7\t2 |a:2 x y:3 w:red | :4", "2\t| c", "3 2 t|a b"],
)
def test_a_line_has_the_label_and_the_values_that_vw_gives_it(line):
    (example,), (words, features) = parsed("--oaa 3", [line]), parse_line(line)
    label = example.get_label().label
    assert words[:1] == ([] if label == 2**32 - 1 else [str(label)])
    assert sorted(x for _, x in features) == sorted(x for _, x in example.iter_features())


def test_a_tag_is_no_class(saved):
    with pytest.warns(CBGymWarning, match="1 of the rows .* line 3"):
        assert load_table(saved("1 ex1| a\n2 ex2| b\nex3| c\n")).target.names == ("1", "2")
    with pytest.raises(InputError, match="touches the bar is a tag"):
        load_table(saved("1| a\n2| b\n"), format="vw")


@pytest.mark.parametrize("shared", ["", "shared | s\n"])
def test_costs_with_a_line_an_arm_are_one_round(saved, shared):
    rounds = [f"{shared}1:1 | a\n2:0 | b:3\n3:2 | c", f"{shared}1:0 | b\n2:1 | c"]
    expected = np.full((2, 3), np.nan)
    for row, examples in zip(expected, parsed("--csoaa_ldf m", rounds), strict=True):
        for example in examples[bool(shared) :]:
            (cost,) = example.get_label().costs
            row[cost.label - 1] = cost.cost
    table = load_table(saved("\n\n".join(rounds)), scale=False)
    np.testing.assert_array_equal(table.target.losses, expected)
    first = {name: x for name, x in zip(table.feature_names, table.contexts[0], strict=True) if x}
    assert first == {"1|a": 1, "2|b": 3, "3|c": 1} | ({"s": 1} if shared else {})


def test_arms_without_costs_are_a_round_without_a_label(saved):
    for text in ("1:1 2:0 | a\n1 2 | b\n", "1:1 | a\n2:0 | b\n\n1 | a\n2 | b\n"):
        with pytest.warns(CBGymWarning, match="1 of the rows"):
            assert load_table(saved(text)).target.losses.tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1:1 | a\n2:0 | b\n1:0 | c\n", "arm '1' has two costs"),
        ("1:1 | a\n2 | b\n", "arm '2' has no cost"),
        ("label:1 | z\n\n1:1 | a\n2:0 | b\n", "defines a label's features"),
        ("shared| s\n1:1 | a\n2:0 | b\n", "'shared' touches the bar"),
        ("shared | s\n0:1:0.5 | a\n| b\n", "cb-gym evaluate"),
    ],
)
def test_what_is_not_read_is_refused_by_name(saved, text, message):
    with pytest.raises(InputError, match=f"line 1 .*{message}"):
        load_table(saved(text))


def test_the_decision_is_the_label_with_a_probability(saved):
    lines = ["1:3 2:2:0.5 | x", "1:1:1.0 2:2 | x", "1:4:0 2:5:0.25 | x", "1:6:0.5 2| x"]
    lines += ["| x", "1 2 | x", "2:1:0.5| x", "| y", "| z"]
    labels = [example.get_label().costs for example in parsed("--cb 2", lines)]
    expected = [(x.action - 1, x.cost, x.probability) for each in labels for x in each]
    with pytest.warns(CBGymWarning, match="5 decisions .* line 5: they have no label"):
        log = read_log(saved("\n".join(lines)))
    found = [*zip(log.actions, log.losses, log.propensities, strict=True)]
    assert found == [each for each in expected if each[2]]


def test_a_decision_of_several_lines_without_a_label_is_left_out(saved):
    with pytest.warns(CBGymWarning, match="1 decision .* line 1"):
        log = read_log(saved("| a\n| b\n\n| a\n0:2:0.5 | b\n"))
    assert (log.actions.tolist(), log.losses.tolist()) == ([1], [2])


def test_dsjson_keeps_its_labelled_decisions_and_is_no_table(saved):
    undecided = {"a": [2, 1], "p": [0.75, 0.25], "c": {"_multi": [{"x": 1}, {"x": 2}]}}
    decided = {"_label_cost": -1, "_label_probability": 0.75, "_labelIndex": 1, **undecided}
    lines = [[{"Offset": 7}], decided, undecided, {"EventId": "e", "RewardValue": 1}, decided]
    path = saved("\n".join(map(json.dumps, lines)))
    with pytest.warns(CBGymWarning, match="3 lines .* line 1: they are checkpoints"):
        assert read_log(path).actions.tolist() == [1, 1]
    with pytest.raises(InputError, match=r"DSJSON log.*cb-gym evaluate"):
        load_table(path)
    with pytest.raises(InputError, match="several slots"):
        read_log(saved(f'{json.dumps(decided)}\n{{"_outcomes": []}}'))


LABEL = {"_labelIndex": 1, "_label_Action": 2, "_label_Cost": -1, "_label_Probability": 0.25}
INSIDE = {"_label": {"Action": 2, "Cost": -1, "Probability": 0.25}}


@pytest.mark.parametrize(
    ("event", "shape"),
    [
        (LABEL | {"c": {"u": 3, "_multi": [{}, {}, {}]}}, (1,)),
        (LABEL | {"u": 3, "_multi": [{"x": 1}, {"x": 2}]}, (2, 3)),
        ({"u": 3, "_multi": [{"x": 1}, {"x": 2} | INSIDE]}, (2, 3)),
        ({"u": 3, "_label_Action": 2, "_label_Cost": -1, "_label_Probability": 0.25}, (1,)),
    ],
)
def test_json_is_read_in_each_of_its_forms(saved, event, shape):
    log = read_log(saved(json.dumps(event)))
    assert (*log.actions, *log.losses, *log.propensities) == (1, -1, 0.25)
    assert (log.contexts.shape[1:], log.contexts.flat[0]) == (shape, 3)


def test_arms_without_features_are_fixed_arms(saved):
    log = read_log(saved("shared | u:3\n|\n0:-1:0.25 |\n|\n"))
    assert (log.n_arms, log.actions.tolist(), log.contexts.tolist()) == (3, [1], [[3]])


@pytest.mark.parametrize(
    "text",
    [
        "ca 18.5:0.6:0.04 | u:3\nca 2:-1:1.5 | u:4\n",
        '{"_label_ca": {"cost": 0.6, "pdf_value": 0.04, "action": 18.5}, "c": {"u": 3}}\n'
        '{"_label_ca": {"cost": -1, "pdf_value": 1.5, "action": 2}, "u": 4}\n',
    ],
)
def test_a_log_of_cats_is_one_of_numbers(saved, text):
    with pytest.raises(InputError, match=r"CATS.*--action-range"):
        read_log(path := saved(text))
    with pytest.raises(InputError, match="not a table"):
        load_table(path)
    log = read_log(path, action_range=(0, 32))
    found = np.column_stack([log.actions, log.losses, log.propensities, log.contexts])
    assert found.tolist() == [[18.5, 0.6, 0.04, 3], [2, -1, 1.5, 4]]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("CCB", "ccb shared | u\nccb action | a\nccb action | b\nccb slot 0:1:0.5 |\n"),
        ("slates", "slates shared 0.8 | u\nslates action 0 | a\nslates slot 0:0.8 |\n"),
        ("CCB", '{"c": {"_multi": [{}], "_slots": [{}]}, "_outcomes": [{"_label_cost": 2}]}'),
        ("CCB", '{"_multi": [{"a": 1}], "_slots": [{"_id": "x"}]}'),
        ("slates", '{"_label_cost": 1, "_outcomes": [{}], "c": {"_multi": [{"_slot_id": 0}]}}'),
    ],
)
def test_logs_with_slots_are_refused_by_name(saved, kind, text):
    with pytest.raises(InputError, match=f"Vowpal Wabbit log of {kind}.*position="):
        read_log(path := saved(text))
    with pytest.raises(InputError, match="not a table"):
        load_table(path)


def kinds_and_items(kinds, items, rows):
    """A uniform log in which each kind of user wants one item."""
    rng, lines = np.random.default_rng(0), []
    for row, played in enumerate(rng.integers(items, size=rows)):
        label = f"0:{int(played != row % kinds % items)}:{1 / items} "
        lines += [f"shared |u kind{row % kinds}"]
        lines += [f"{label * int(item == played)}|a item{item}" for item in range(items)] + [""]
    return "\n".join(lines)


def test_a_log_of_sixty_kinds_by_twelve_items_is_learned(saved):
    log = read_log(saved(kinds_and_items(60, 12, 7200)), format="vw")
    agent, contexts = fit_policy(log, holdout=0).agent, log.features.take(slice(0, 60))
    assert agent.best_actions(contexts).tolist() == [kind % 12 for kind in range(60)]


def test_fixed_arms_keep_all_their_products(saved):
    log = read_log(saved(kinds_and_items(100, 90, 100)), format="vw", candidates=False)
    assert log.features.take(slice(0, 1)).shape[-1] >= 100 * 90


@pytest.mark.filterwarnings("ignore::cb_gym.CBGymWarning")
def test_what_takes_no_candidates_still_takes_a_large_log(saved):
    path = saved(kinds_and_items(100, 90, 120))
    log, fixed = (read_log(path, format="vw", candidates=each) for each in (None, False))
    assert log.candidates is not None
    agent, twin = (cb_gym.warm_start("ucb1", each[::-2]) for each in (log, fixed))
    values = [
        cb_gym.evaluate(each, learner, estimators="ips").best.value
        for each, learner in ((log, agent), (fixed, twin))
    ]
    assert values[0] == values[1]
    assert fit_policy(log, oracle="linear", holdout=0).agent.spec.candidates is None
    assert cb_gym.warm_start("squarecb", log[:5]).spec.candidates is not None
    assert cb_gym.Spec.of(gym.make("cb_gym/Replay-v0", log=log)).candidates is None
    path.write_text(kinds_and_items(100, 91, 120))
    with pytest.raises(InputError, match="has changed since it was read"):
        cb_gym.warm_start("ucb1", log)
