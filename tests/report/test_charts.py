import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rulkit.report.charts import COLUMNS, HEIGHT, Chart, linear, listed

quick = settings(max_examples=60, deadline=None, derandomize=True)


def polylines(mark):
    parts = mark.path.split("M")[1:]
    return [np.array(re.findall(r"-?\d+", part), int).reshape(-1, 2).cumsum(0) for part in parts]


def boxes(mark):
    """Left, right, top, bottom."""
    found = re.findall(r"M(\d+) (\d+)H(\d+)V(\d+)", mark.path)
    return [(*sorted([int(a), int(c)]), *sorted([int(b), int(d)])) for a, b, c, d in found]


def chart_of(x, y):
    return Chart("", linear("", x, margin=0), linear("", y, margin=0))


@quick
@given(st.floats(-1e30, 1e30), st.floats(0, 1e30))
def test_an_axis_holds_its_values_under_distinct_and_true_labels(low, span):
    axis = linear("", [low, np.nan, low + span, np.inf])
    assert all(0 <= share <= 1 for share in axis.share([low, low + span]))
    labels = [float(text.replace(",", "")) for _, text in axis.ticks]
    assert 2 <= len(set(labels)) == len(labels) <= 7
    np.testing.assert_allclose(
        axis.share(labels), axis.share([t for t, _ in axis.ticks]), atol=0.01
    )


def test_a_short_curve_keeps_every_point():
    chart = chart_of([0, 3], [0, 4])
    chart.line([0, 1, 3], [4, 0, 1], "")
    assert polylines(chart.marks[0])[0].tolist() == [[0, 0], [300, HEIGHT], [900, 0.75 * HEIGHT]]


@quick
@given(st.integers(0, 99_999), st.integers(0, 99_999))
def test_thinning_keeps_single_spikes_in_their_place(up, down):
    x, y = np.arange(100_000.0), np.random.default_rng(0).random(100_000)
    y[up], y[down - 1 if down == up else down] = 9, -9
    chart = chart_of(x, y)
    chart.line(x, y, "")
    (points,) = polylines(chart.marks[0])
    assert len(points) <= 2 * COLUMNS + 2
    assert (points[:, 1].min(), points[:, 1].max()) == (0, HEIGHT)
    assert abs(points[points[:, 1].argmin(), 0] - 900 * up / 100_000) <= 900 / COLUMNS + 1


def test_no_line_is_drawn_where_there_is_no_answer():
    x, y = np.arange(10.0), np.array([np.nan, 1, 1, np.nan, 2, np.nan, np.nan, 3, 3, 3])
    chart = chart_of(x, y)
    chart.line(x, y, "")
    chart.line(x, y * np.nan, "", "never answers")
    (mark,) = chart.marks
    assert [(p[0, 0], p[-1, 0]) for p in polylines(mark)] == [(100, 200), (400, 400), (700, 900)]


def test_a_thinned_band_is_as_wide_as_its_widest_row():
    x, low, high = np.arange(5000.0), np.full(5000, 4.0), np.full(5000, 6.0)
    low[1234], high[4321] = 0, 10
    chart = chart_of(x, [0, 10])
    chart.band(x, low, high, "", "")
    assert set(polylines(chart.marks[0])[0][:, 1]) == {0, 192, 288, HEIGHT}


def test_spans_show_one_row_among_many_and_nothing_off_the_axis():
    x = np.arange(-1000.0, 90_001)
    chart = chart_of([0, 90_000], [0, 1])
    chart.spans(x, (x == -900) | (x == 10_000) | (x >= 80_000), "", "")
    assert [box[:2] for box in boxes(chart.marks[0])] == [(100, 101), (800, 901)]


@pytest.mark.parametrize("shape", [(50, 100), (1, 1), (3, 1), (1, 4)])
def test_each_cell_of_a_heat_map_has_the_colour_of_its_value(shape):
    values = np.random.default_rng(0).lognormal(size=shape)
    values.flat[1::7] = np.inf
    chart = Chart("", *(listed("", ["tick"] * size) for size in shape))
    chart.heat(values)
    across, up = np.indices(shape) + 0.5
    x, y = 900 * across / shape[0], HEIGHT * (1 - up / shape[1])
    below = 0
    for mark in chart.marks:
        top = float(mark.label.removeprefix("≤ "))
        painted = sum((a < x) & (x < b) & (c < y) & (y < d) for a, b, c, d in boxes(mark))
        np.testing.assert_array_equal(painted, (below < values) & (values <= top))
        below = top
    assert below >= values[np.isfinite(values)].max()
