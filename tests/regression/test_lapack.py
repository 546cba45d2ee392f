import numpy as np
import pytest

from beliefnet.regression import lapack


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 2, 150])
def test_each_routine_agrees_with_numpy(size, dtype):
    rows = np.random.default_rng(size).normal(size=(3 * size, size))
    gram = rows.T @ rows + np.eye(size)
    close = {"rtol": 0, "atol": 300 * np.finfo(dtype).eps}

    triangle = np.array(gram, dtype, order="F")
    assert lapack.factorise(triangle)
    assert np.allclose(triangle, np.linalg.cholesky(gram), **close)

    lapack.invert(triangle)
    inverse = np.linalg.inv(np.linalg.cholesky(gram))
    assert np.allclose(triangle, inverse, **close)

    product = np.array(rows, dtype, order="F")
    lapack.times_transposed(product, triangle)
    assert np.allclose(product, rows @ inverse.T, **close)


def test_a_matrix_that_is_not_definite_is_told():
    assert not lapack.factorise(np.array([[1.0, 2], [2, 1]], order="F"))
