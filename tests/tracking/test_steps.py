"""GPX files, and the steps and turns of a track."""

import gzip

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import beliefnet as bn
from beliefnet.tracking import earth
from beliefnet.tracking.steps import steps_and_turns

HEAD = '<?xml version="1.0"?>\n<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">'


def gpx(*tracks):
    def points(places):
        return "".join(
            f'<trkpt lat="{lat}" lon="{lon}"><ele>4.5</ele><name>x</name>'
            f"<time>2024-05-01T10:{t:02}:00Z</time></trkpt>"
            for t, (lat, lon) in enumerate(places)
        )

    body = "".join(f"<trk>{name}<trkseg>{points(own)}</trkseg></trk>" for name, own in tracks)
    return f'{HEAD}<wpt lat="1" lon="1"><name>home</name></wpt>{body}</gpx>'


def test_a_square_on_the_plane():
    corners = np.array([[0.0, 0], [3, 0], [3, 4], [3, 4], [0, 4], [0, 8], [9, 9], [9, 10]])
    found = steps_and_turns(corners, np.array([0, 6, 8]), False)
    assert_allclose(found["step"], [3, 4, 0, 3, 4, np.nan, 1, np.nan])
    assert_allclose(found["angle"], [np.nan, np.pi / 2, np.nan, np.nan, -np.pi / 2, *[np.nan] * 3])


def test_along_the_equator_across_the_date_line_and_then_north():
    points = earth.to_space(np.array([0.0, 0, 0, 1]), np.array([170.0, 179.5, -179.5, -179.5]))
    found = steps_and_turns(points, np.array([0, 4]), True)
    # A degree of the equator is 111,319.5 m, and the first degree of a meridian 110,574.4 m.
    assert_allclose(found["step"][:3], [9.5 * 111_319.5, 111_319.5, 110_574.4], rtol=1e-6)
    assert_allclose(found["angle"][1:3], [0, np.pi / 2], atol=1e-9)


def test_the_published_steps_of_elk(shared):
    elk = pl.read_csv(shared / "logs/elk_steps.csv", null_values="NA").with_row_index("day")
    shuffled = elk.sample(fraction=1, shuffle=True, seed=0)
    found = bn.track(shuffled, time="day", columns=["x", "y"], sequence="ID", outliers=False).frame
    assert_allclose(found["step"].to_numpy(), shuffled["step"].to_numpy(), atol=1e-6)
    both = (found["angle"] - shuffled["angle"]).drop_nulls().to_numpy()
    assert len(both) > 720
    assert_allclose(np.cos(both), 1)


def test_gpx_tracks_are_sequences(tmp_path):
    walk = 1e-4 * np.random.default_rng(0).normal(size=(40, 2)).cumsum(0).cumsum(0) + [51, 4]
    text = gpx(("<name>A &amp; B</name>", walk[:20]), ("", walk[20:30]), ("", walk[30:]))
    (tmp_path / "walk.gpx.gz").write_bytes(gzip.compress(text.encode()))
    found = bn.track(tmp_path / "walk.gpx.gz", outliers=False).frame
    assert found["track"].unique(maintain_order=True).to_list() == ["A & B", "walk", "walk (3)"]
    assert found["time"].dt.minute().to_list() == [*range(20), *range(10), *range(10)]
    assert_allclose(found.select("latitude", "longitude"), walk, atol=2e-4)
    assert found["step"].is_null().arg_true().to_list() == [19, 29, 39]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (gpx(), "no track points"),
        (gpx(("", [(1, 2)]))[:-9], "cannot read .* as GPX"),
        ('<!DOCTYPE gpx [<!ENTITY a "b">]><gpx>&a;</gpx>', "as GPX: Entities"),
    ],
)
def test_a_gpx_file_that_cannot_be_used(tmp_path, text, message):
    (tmp_path / "bad.gpx").write_text(text)
    with pytest.raises(bn.DataError, match=message):
        bn.track(tmp_path / "bad.gpx")
