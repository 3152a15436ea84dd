from typing import NamedTuple

import cloudpickle
import numpy as np

from cb_gym.compiled import by_reference, kernel


@by_reference
class Tally(NamedTuple):
    doubled: bool
    counts: np.ndarray
    step: float


@by_reference
class Tallies(NamedTuple):
    each: tuple[Tally, ...]
    table: np.ndarray


@kernel
def add(tally, place, times=1):
    tally.counts[place] += times * tally.step * (1 + tally.doubled)
    return tally.counts[place]


@kernel
def add_to_all(tallies):
    for index in range(len(tallies.each)):
        add(tallies.each[index], 0)
        tallies.table[index, 1] = add(tallies.each[index], 0, times=3)


def test_kernels_reach_the_fields_of_nested_states_by_reference():
    first, second = Tally(False, np.zeros(1), 0.5), Tally(True, np.ones(2), 10.0)
    tallies = Tallies((first, second), np.zeros((2, 2), np.float32))
    add_to_all(tallies)
    assert tallies.table.tolist() == [[0, 2], [0, 81]]
    assert cloudpickle.loads(cloudpickle.dumps(add))(second, 1) == 21
