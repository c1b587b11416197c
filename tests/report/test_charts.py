from base64 import b64decode

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rulkit.report.charts import DETAIL, Axis, Chart


def unpacked(trace, *keys):
    return [np.frombuffer(b64decode(trace[key]["bdata"]), trace[key]["dtype"]) for key in keys]


def empty():
    return Chart("", Axis(), Axis())


def test_a_short_curve_keeps_every_point_and_gap_in_the_axes_units():
    chart = Chart("", Axis(dates=True), Axis(unit=2))
    chart.line(1.7e9 + np.array([-3, -1, 0]), [4, np.nan, 1], "")
    chart.line([0, 1], [np.nan, np.nan], "", "never answers")
    (trace,) = chart.traces
    x, y = unpacked(trace, "x", "y")
    np.testing.assert_array_equal([x - 1.7e9, y], [[-3, -1, 0], [2, np.nan, 0.5]])
    assert unpacked(trace["marker"], "size")[0].astype(bool).tolist() == [True, False, True]


@given(st.integers(0, 99_999), st.integers(0, 99_999))
def test_thinning_keeps_single_spikes_in_their_place_and_the_last_rows_whole(up, down):
    x, y = np.arange(100_000.0), np.random.default_rng(0).random(100_000)
    y[up], y[down - 1 if down == up else down] = 9, -9
    chart = empty()
    chart.line(x, y, "")
    across, values = unpacked(chart.traces[0], "x", "y")
    assert len(values) <= 3 * DETAIL + 1 and (np.diff(across) > 0).all()
    np.testing.assert_allclose([values.min(), values.max()], [-9, 9])
    assert across[values.argmax()] == up
    np.testing.assert_allclose(values[-DETAIL:], y[-DETAIL:], rtol=1e-6)


@given(st.integers(1, 3000), st.sampled_from([0, 0.001, 0.05, 0.9]), st.booleans())
def test_every_drawn_point_is_its_row_and_no_line_crosses_a_gap(rows, missing, keeps_last):
    random = np.random.default_rng(rows)
    x, y = 1.7e9 + random.integers(1, 900, rows).cumsum(), random.random(rows, "f4")
    y[1:][random.random(rows - 1) < missing] = np.nan
    chart = Chart("", Axis(dates=True), Axis(), detail=30, keeps_last=keeps_last)
    chart.line(x, y, "")
    across, values = unpacked(chart.traces[0], "x", "y")
    drawn = np.searchsorted(x, across)
    np.testing.assert_array_equal([across, values], [x[drawn], y[drawn]])
    joined = np.isfinite(values[1:] + values[:-1])
    assert not np.diff(np.isnan(y).cumsum()[drawn])[joined].any()
    assert len(drawn) <= 5 * 30 + 2 and drawn[-1] == rows - 1
    assert (np.nanmin(values), np.nanmax(values)) == (np.nanmin(y), np.nanmax(y))


def test_spans_show_one_row_among_many():
    x, chart = np.arange(90_001.0), empty()
    chart.spans(x, x < 0, "", "never")
    chart.spans(x, (x == 10_000) | (x >= 80_000), "", "")
    (trace,) = chart.traces
    np.testing.assert_allclose(unpacked(trace, "x", "width"), [[10_000, 80_000], [1, 10_000]])


def test_a_heat_map_has_a_row_per_cell_of_y_and_a_scale_that_ignores_gaps():
    values = np.array([[1, np.nan, 3], [4, 2, 1e6]])
    chart = Chart("", Axis(named=True), Axis(named=True))
    chart.heatmap("ab", "uvw", values)
    (trace,) = chart.traces
    assert (trace["x"], trace["y"], trace["z"]["shape"]) == (list("ab"), list("uvw"), "3, 2")
    np.testing.assert_allclose(unpacked(trace, "z")[0], values.T.ravel())
    np.testing.assert_allclose([trace["zmin"], trace["zmax"]], [1, 4])
