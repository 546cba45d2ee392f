import datetime as dt
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import beliefnet as bn
from beliefnet.tracking import earth
from beliefnet.tracking.disturbances import ScalarSystem, smooth_disturbances
from beliefnet.tracking.motion import Motion


def drive(steps, seed=0):
    """A synthetic track: times, true states, fixes with 5 m of noise, and the model behind them."""
    times = np.random.default_rng(seed).exponential(size=steps).cumsum()
    model = bn.LinearGaussian.constant_velocity(0.05, 25, dimensions=2)
    return times, *model.sample(steps, seed=seed, time=times), model


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(4))
def test_the_scalar_smoother_agrees_with_dense_algebra(seed):
    random, rows = np.random.default_rng(seed), 7
    y, (scales, errors) = (
        random.normal(size=(rows, 2)),
        np.split(random.lognormal(size=(3, rows)), [2]),
    )
    moves, noises = Motion(1.0, 2.0, 1, 1, 1, 1.0, 3.0, False).over(random.exponential(size=rows))
    squares, shares, steps = np.zeros((2, rows)), np.zeros((2, rows)), np.arange(rows)
    system = ScalarSystem(steps, steps, moves, noises, errors[0], 3.0, 2.0)
    height = smooth_disturbances(system, y, scales, squares, shares)

    reach = np.zeros((rows, rows, 2))  # of each step's disturbance, on each position
    for source in range(rows):
        effect = np.eye(2)
        for t in range(source, rows):
            effect = effect if t == source else moves[t] @ effect
            reach[source, t] = effect[0]
    sources = [np.diag([0, 3.0]), *(noises[1:] * scales[0, 1:, None, None])]
    parts = [
        [r @ q @ r.T for r, q in zip(reach, sources)],
        list(map(np.diag, np.diag(scales[1] * errors[0]))),
    ]
    change = np.diff(np.eye(rows), axis=0)  # differences do not see the unknown start
    spread = change @ np.sum(parts, axis=(0, 1)) @ change.T
    precision = change.T @ np.linalg.inv(spread) @ change
    assert height == pytest.approx(
        -np.linalg.slogdet(spread)[1] - np.trace(y.T @ precision @ y) / 2
    )
    for kind, t in [(0, t) for t in range(1, rows)] + [(1, t) for t in range(rows)]:
        felt = precision @ parts[kind][t]
        assert shares[kind, t] == pytest.approx(2 * np.trace(felt))
        assert squares[kind, t] == pytest.approx(np.trace(y.T @ felt @ precision @ y))


@pytest.mark.parametrize("spoiled", [0, 12])
def test_nearly_as_good_as_knowing_the_model(spoiled):
    times, states, y, model = drive(400)
    best = model.smooth(y, time=times).means
    bad = np.linspace(5, 390, spoiled).astype(int)
    y[bad] += 300
    result = bn.track({"t": times, "x": y[:, 0], "y": y[:, 1]})
    names = ["x", "y", "x_velocity", "y_velocity"]
    errors = result.frame.select(names).to_numpy() - states
    assert (errors.std(axis=0) < 1.2 * (best - states).std(axis=0)).all()
    deviations = result.frame.select(f"{name}_sd" for name in names).to_numpy()
    assert (errors / deviations).std() == pytest.approx(1, abs=0.2)
    assert result.frame["outlier"].arg_true().to_list() == bad.tolist()


@pytest.mark.parametrize(("latitude", "longitude"), [(0, 179.999), (60, 359.999), (-45, 20)])
def test_velocities_are_in_metres_per_second_anywhere(latitude, longitude):
    seconds = np.arange(40.0)
    north, east = {0: (110_574, 111_319), 60: (111_412, 55_800), -45: (111_132, 78_847)}[latitude]
    jitter = np.random.default_rng(0).normal(size=(2, 40)) * 1e-8
    lat, lon = (
        latitude + 3 * seconds / north + jitter[0],
        longitude + 8 * seconds / east + jitter[1],
    )
    lon = lon % 360 if longitude > 180 else (lon + 180) % 360 - 180
    when = pd.Timestamp("2024-03-01") + pd.to_timedelta(seconds, unit="s")
    frame = bn.track(
        pd.DataFrame({"When": when, "GPSLat": lat, "Lng": lon}), latitude="GPSLat"
    ).frame
    assert frame["velocity_east"].to_numpy() == pytest.approx(8, rel=1e-3)
    assert frame["velocity_north"].to_numpy() == pytest.approx(3, rel=1e-3)
    assert frame["Lng"].to_numpy() == pytest.approx(lon, abs=1e-6)


def test_order_repeats_and_other_animals_change_nothing():
    parts = []
    for seed, name in enumerate("ab"):
        times, _, y, _ = drive(50, seed)
        y[[0, 20]] = np.nan
        parts.append(pl.DataFrame({"animal": name, "time": times, "x": y[:, 0] + 1e4 * seed}))
    clean = pl.concat(parts)
    order = np.random.default_rng(0).permutation([*range(100), 7, 7, 60])
    unseen = pl.DataFrame({"animal": "c", "time": 1.0, "x": np.nan})
    expected, messy = bn.track(clean).frame, bn.track(pl.concat([clean[order], unseen])).frame
    for name in "x", "x_velocity", "x_sd":
        assert messy[name][:-1].to_numpy() == pytest.approx(
            expected[name][order], rel=0.01, abs=0.01
        )
    assert messy["x"].null_count() == 1
    assert expected["x_sd"][0] > expected["x_sd"][1]


def test_interleaved_objects_are_told_apart_by_a_column_of_any_name():
    times, _, y, _ = drive(60)
    table = {"t": times, "x": y[:, 0], "y": y[:, 1], "satellites": np.arange(60) % 3}
    poor = np.random.default_rng(0).normal(size=60) * 500 * (table["satellites"] == 0)
    assert bn.track(table | {"x": y[:, 0] + poor}, outliers=False).sequence is None
    table |= {"ring": ["a", "b"] * 30, "x": y[:, 0] + [0, 500] * 30}
    assert bn.track(table).sequence == "ring"


def test_a_noisier_axis_gets_its_own_uncertainty():
    times, states, y, _ = drive(300)
    noisy = states[:, 1] + 8 * (y[:, 1] - states[:, 1])
    frame = bn.track({"t": times, "x": y[:, 0], "y": noisy}).frame
    for axis, name in enumerate("xy"):
        errors = (frame[name].to_numpy() - states[:, axis]) / frame[f"{name}_sd"].to_numpy()
        assert errors.std() == pytest.approx(1, abs=0.35)


def test_a_row_with_no_time_stays_empty():
    times, _, y, _ = drive(30)
    expected = bn.track({"t": times[1:], "x": y[1:, 0]}).frame["x"].to_list()
    times[0] = np.nan
    with pytest.warns(bn.BeliefnetWarning, match="no value of 't'"):
        found = bn.track({"t": times, "x": y[:, 0]}).frame["x"].to_list()
    assert found[0] is None
    assert found[1:] == pytest.approx(expected, rel=1e-3)


def test_short_trips_can_be_kept():
    x = np.random.default_rng(0).normal(size=100) + 200 * (np.arange(100) % 9 == 4)
    with pytest.warns(bn.BeliefnetWarning, match="--no-outliers"):
        bn.track({"t": range(100), "x": x})
    kept = bn.track({"t": range(100), "x": x}, outliers=False)
    assert kept.outliers == 0
    assert kept.frame["x"].to_numpy() == pytest.approx(x, abs=10)


def detours(share, steps=200):
    """Offsets of 100 m or more at some fixes, and 4 m of noise at all."""
    random = np.random.default_rng(1)
    angles, lengths = random.uniform(0, 7, steps), random.uniform(100, 500, steps)
    lengths[random.random(steps) > share] = 0
    return lengths[:, None] * np.c_[np.cos(angles), np.sin(angles)], random.normal(0, 4, (steps, 2))


def errors_of(truth, fixes, **options):
    result = bn.track({"t": range(len(fixes)), "x": fixes[:, 0], "y": fixes[:, 1]}, **options)
    return np.linalg.norm(result.frame.select("x", "y").to_numpy() - truth, axis=1)


@pytest.mark.parametrize("share", [0.04, 0.35])
def test_short_trips_from_rest_are_kept_by_default(share):
    trips, noise = detours(share)
    with pytest.warns(bn.BeliefnetWarning, match="kept as real trips"):
        assert errors_of(trips, trips + noise).max() < 20


def test_detours_from_a_course_or_on_request_are_bad_fixes():
    jumps, noise = detours(0.1)
    slow = np.c_[np.arange(200.0), np.zeros(200)]
    with pytest.warns(bn.BeliefnetWarning, match="taken for outliers"):
        assert errors_of(slow, slow + jumps + noise).max() < 10
    with pytest.warns(bn.BeliefnetWarning, match="taken for outliers"):
        assert errors_of(0, jumps + noise, outliers=True).max() < 20


@pytest.mark.parametrize(
    ("names", "place", "metre"), [(["lat", "lon"], [48, 11], 1e-5), (["x", "y"], [5e5, 5e6], 1)]
)
def test_rows_at_exactly_zero_zero_are_gaps(names, place, metre):
    times, _, y, _ = drive(80)
    fixes, lost = place + metre * y, np.arange(80)[:, None] // 10 == 3
    zeros, gaps = (
        bn.track({"t": times} | dict(zip(names, np.where(lost, filler, fixes).T)))
        for filler in (0, np.nan)
    )
    assert zeros.frame.equals(gaps.frame)
    assert "10 rows at exactly 0,0" in str(zeros)


def test_the_origin_of_a_local_grid_is_a_place():
    times, _, y, _ = drive(40)
    assert not bn.track({"t": times, "x": y[:, 0] - y[0, 0], "y": y[:, 1] - y[0, 1]}).report.notes


def test_the_jitter_of_a_receiver_that_smooths_is_not_called_its_error():
    times, states, y, _ = drive(80)
    smoothed, raw = (
        bn.track({"t": times, "lat": 48 + fixes[:, 0] / 1e5, "lon": 11 + fixes[:, 1] / 1e5})
        for fixes in (states.round(2), y)
    )
    assert "jitter, and is not the error of the position" in smoothed.to_dict()["notes"][0]
    assert not raw.report.notes


@pytest.mark.parametrize("zone", [dt.timezone(dt.timedelta(hours=5.5)), "Asia/Kolkata"])
def test_times_keep_their_zone_and_numbered_columns_work(zone):
    when = pd.date_range("2024-05-01 10:00", periods=30, freq="s", tz=zone)
    y = drive(30)[2]
    table = pd.DataFrame({0: when, 1: y[:, 0], 2: y[:, 1]}, index=range(30, 0, -1))
    result = bn.track(table, time=0, columns=[1, 2])
    assert result.frame.index.equals(table.index)
    assert result.frame.iloc[0, 0].isoformat() == "2024-05-01T10:00:00+05:30"


def test_a_row_number_is_no_axis():
    times, _, y, _ = drive(30)
    assert bn.track({"n": range(30), "t": times, "depth": y[:, 0]}).columns == ("depth",)


def test_stated_errors_are_used():
    times, states, y, _ = drive(200)
    errors = np.where(np.arange(200) % 2, 5.0, 40.0)
    table = {"t": times, "x": states[:, 0] + (y - states[:, :2])[:, 0] * errors / 5, "e": errors}
    result = bn.track(table, error="e")
    assert result.noise * 5 / np.median(errors) == pytest.approx(5, rel=0.2)


def test_an_object_at_rest():
    frame = bn.track({"t": range(9), "x": [3.0] * 9}).frame
    assert frame["x"].to_list() == [3.0] * 9
    assert frame["speed"].to_list() == [0.0] * 9


def test_the_command(tmp_path, cli):
    path, (_, _, y, _) = tmp_path / "walk.csv", drive(30)
    rows = [f"2024-05-01,10:{i:02}:00,{a},{b}" for i, (a, b) in enumerate(y)]
    path.write_text("\n".join(["Date,Time,p,q", *rows]))
    outcome = cli("track", path)
    assert outcome.out.startswith("Time,p,q,p_sd,q_sd,p_velocity")
    assert "position  p, q" in outcome.err
    document = json.loads(cli("track", path, "--json", "--column", "q").out)
    assert (document["columns"], len(document["rows"])) == (["q"], 30)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"t": [], "x": []}, "no rows"),
        ({"a": [1], "b": [2]}, "--time"),
        ({"t": [1], "a": [2], "b": [2], "c": [2]}, "--column"),
        ({"t": [1], "lat": [2]}, "--longitude"),
        ({"t": [1], "start_lat": [2], "end_lat": [2], "lon": [1]}, "--latitude.*'end_lat'"),
        ({"t": [1, 2], "lat": [2, 91], "lon": [1, 1]}, "data row 2 has 91"),
        ({"t": [1, 2, 3], "x": [2, 3, 4]}, "5 or more times"),
        ({"t": [1, 1, 2, 2], "x": [2, 3, 4, 5]}, "--sequence"),
    ],
)
def test_doubt_is_an_error_that_names_the_fix(table, message):
    with pytest.raises(bn.DataError, match=message):
        bn.track(table)


def test_the_marsh_harrier(shared):
    table = bn.read_table(shared / "sequences/marsh_harrier_H173481_gps.csv")
    angles, held = ["location-lat", "location-long"], np.arange(len(table)) % 10 == 5
    result = bn.track(table.with_columns(pl.when(~pl.Series(held)).then(pl.col(angles))))
    times, fixes = table["timestamp"].dt.epoch().to_numpy(), table.select(angles).to_numpy()
    linear = [np.interp(times, times[~held], column[~held]) for column in fixes.T]
    ours, theirs = (
        np.linalg.norm(earth.to_space(*guess) - earth.to_space(*fixes.T), axis=1)[held]
        for guess in (result.frame.select(angles).to_numpy().T, linear)
    )
    assert ours.mean() < theirs.mean()
    assert np.median(ours) < np.median(theirs)
    radius = 2.448 * np.hypot(result.frame["position_sd"].to_numpy()[held], result.noise)
    assert (ours < radius).mean() == pytest.approx(0.95, abs=0.02)
    assert result.frame["outlier"][3568]  # 583 km out to sea and back, in twenty minutes
    assert result.frame["speed"].max() < 50


def test_serial_dates_are_said_to_give_speeds_per_day():
    times, _, y, _ = drive(50)
    found = bn.track({"time": 45_000 + times / 86_400, "x": y[:, 0], "y": y[:, 1]})
    assert "per day" in found.report.notes[-1]


@pytest.mark.parametrize("none", [False, ""])
def test_there_may_be_no_sequence_column(none):
    times, _, y, _ = drive(50)
    table = {"t": times, "x": y[:, 0], "y": y[:, 1], "device": np.arange(50) // 25}
    assert (bn.track(table).sequence, bn.track(table, sequence=none).sequence) == ("device", None)
