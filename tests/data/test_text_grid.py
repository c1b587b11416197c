import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from rulkit.data.text_grid import parse_grid


@example([[1.2459993362426758, -2.8006434440612793]] * 30)
@example([[1.2459993362426758, -2.8006434440612793]] * 30 + [[0.0, 1.0]] * 2)
@given(st.lists(st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=2), min_size=1, max_size=40))
def test_long_and_short_cells_read_back_exactly(rows):
    body = "\r\n".join(f"{x},{y}" for x, y in rows).encode()
    np.testing.assert_array_equal(np.concatenate(parse_grid([body], ",", ".", 2, [0, 1])).T, rows)
