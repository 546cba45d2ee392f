"""Times on a grid."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import beliefnet as bn
from beliefnet.data.sequences import frames, grid


def layout_of(times, people=0):
    return frames.arrange(pd.DataFrame({"who": people, "t": times, "x": 0}), "who", "t")[1]


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (np.arange(6) * 0.1 + 1990, 0.1),
        (np.arange(6) * 7, 7),
        (pd.date_range("2024", periods=6, freq="h"), timedelta(hours=1)),
        (pd.date_range("2024-03-28", periods=6, tz="Europe/Paris"), timedelta(days=1)),
        (pd.date_range("2024", periods=6, freq="28D"), timedelta(days=28)),
        (pd.date_range("2023", periods=6, freq="ME"), timedelta(days=365.25 / 12)),
        (pd.date_range("2019", periods=6, freq="YS"), timedelta(days=365.25)),
    ],
)
def test_skipped_steps_are_found(times, step):
    layout = layout_of(times[[0, 1, 2, 4, 5]])
    assert grid.find_step(layout) == step
    steps, places = grid.on_grid(layout, step)
    assert (steps.steps, places.tolist()) == (6, [0, 1, 2, 4, 5])


@pytest.mark.parametrize(
    "times", [[0, 1, 1, 2], [0, 1, 2.5, 3.5], [0, 1, 9, 14, 30], [0, 1, 2, 99]]
)
def test_uneven_times_have_no_step(times):
    assert grid.find_step(layout_of(times)) is False


def test_each_row_goes_to_the_nearest_step_from_its_own_first():
    layout = layout_of([10, 150, 400, 1100, 500, 900], [1, 1, 1, 1, 2, 2])
    steps, places = grid.on_grid(layout, 365.0)
    assert (steps.lengths.tolist(), places.tolist()) == ([4, 2], [0, 0, 1, 3, 4, 5])


@pytest.mark.parametrize(
    "step", ["90m", "1.5h", "1.5 H", np.timedelta64(90, "m"), pd.Timedelta("90min")]
)
def test_ways_to_write_a_duration(step):
    assert grid.checked_step(step) == timedelta(minutes=90)


@pytest.mark.parametrize(
    ("step", "message"),
    [(0, "above 0"), ("1 fortnight", "unit"), ("1h", "plain numbers"), (1e-9, "longer step")],
)
def test_a_step_that_cannot_be_meant_is_refused(step, message):
    with pytest.raises(bn.BeliefnetError, match=message):
        grid.on_grid(layout_of([0, 1, 2]), grid.checked_step(step))


def test_a_few_readings_between_the_steps_leave_a_grid():
    times = np.sort([*range(0, 600, 6), 14, 201, 300])
    random = np.random.default_rng(0)
    table = pd.DataFrame({"t": times, "kind": random.choice(["a", "b"], len(times))})
    assert bn.DynamicNetwork.learn(table, time="t").step is False
    table["y"] = random.normal(size=len(times))
    model = bn.DynamicNetwork.learn(table, time="t")
    assert model.step == 6
    assert "rows merged: 3" in model.report.notes[0]
