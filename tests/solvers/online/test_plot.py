import io

import numpy as np
import pytest

from lassoflow.solvers import FTRLClassifier, InputError
from lassoflow.solvers.online import plot_trace


def test_the_weight_is_drawn_at_zero_exactly_where_z_is_in_the_band(stream):
    X, y, _ = stream()
    trace = FTRLClassifier(l1=[0.1, 2], trace=[0, 3]).fit(X, y).trace_
    figure = plot_trace(trace, l1=2, lane=1, names={0: r"price $\oops$"})
    figure.savefig(io.BytesIO(), dpi=20)  # a name is text, not a formula
    assert [axes.get_title("left") for axes in figure.axes[::3]] == [r"price $\oops$", "column 3"]
    w, z, n = (axes.lines[0].get_ydata() for axes in figure.axes[:3])
    band = figure.axes[1].patches[0].get_bbox()
    assert (band.y0, band.y1) == (-2, 2)
    np.testing.assert_equal(w == 0, abs(z) <= 2)
    assert 0 < np.count_nonzero(w) < len(w)
    np.testing.assert_equal(n[:-1], trace.of(0).n[:, 1])
    with pytest.raises(InputError, match="empty"):
        plot_trace(trace.of(1), l1=2)
