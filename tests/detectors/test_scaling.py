import numpy as np

from mcm.detectors.scaling import Scaler


def test_no_scaling_in_float64_returns_the_values_exactly():
    rows = np.array([[1e15 + 1, -1e200], [0.1, 3.0]])
    scaler = Scaler.fit("none", rows)
    np.testing.assert_array_equal(scaler.transform(rows, dtype=np.float64), rows)
    assert scaler.transform(rows).dtype == np.float32
    assert np.isfinite(scaler.transform(rows) ** 2).all()
