import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import nearwood
from nearwood import DecisionTreeClassifier, KNeighborsClassifier, NearestNeighbors


def is_mapped(array):
    return isinstance(array, np.memmap) or (isinstance(array, np.ndarray) and is_mapped(array.base))


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_rows_stay_mapped_through_updates_and_a_new_file(layout, rng, tmp_path):
    X, y, path = rng.random((2000, 5)), rng.integers(3, size=2000), tmp_path / "model"
    model = KNeighborsClassifier().fit(layout(X), y)
    nearwood.save(model, path)
    mapped = nearwood.load(path, mmap=True)
    for each in model, mapped:
        each.partial_fit(X[:9] / 2, y[:9]).remove([4])
    rows = mapped._index.segments[0].matrix
    assert is_mapped(rows if layout is np.array else rows.data)
    nearwood.save(mapped, path)
    for each in mapped, nearwood.load(path):
        assert_array_equal(each.predict_proba(X[:50]), model.predict_proba(X[:50]))


def test_other_models_are_read_whole(rng, tmp_path):
    X = rng.random((30, 2))
    nearwood.save(DecisionTreeClassifier().fit(X, X[:, 0] > 0.5), tmp_path / "model")
    assert_array_equal(nearwood.load(tmp_path / "model", mmap=True).predict(X), X[:, 0] > 0.5)


def test_only_damage_to_the_cells_goes_unnoticed(rng, tmp_path):
    X, path = rng.random((8, 2)), tmp_path / "model"
    nearwood.save(KNeighborsClassifier().fit(X, [0, 1] * 4), path)
    whole = path.read_bytes()
    first_cell = whole.index(X.tobytes())
    for at in range(12, len(whole), 5):
        path = tmp_path / str(at)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        for mmap in [False] if first_cell <= at < first_cell + X.nbytes else [False, True]:
            with pytest.raises(ValueError, match="Cannot load"):
                nearwood.load(path, mmap=mmap)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_damaged_cells_never_lead_out_of_bounds(metric, algorithm, rng, tmp_path):
    X, path = rng.random((9000, 3)), tmp_path / "model"
    nearwood.save(NearestNeighbors(metric=metric, algorithm=algorithm, n_jobs=3).fit(X), path)
    damaged = rng.choice([np.nan, np.inf, -np.inf, 1e308], X.shape)
    path.write_bytes(path.read_bytes().replace(X.tobytes(), damaged.tobytes()))
    for where in None, X[:, 0] < 0.9:
        _, rows = nearwood.load(path, mmap=True).kneighbors(X[:9], 30, where=where)
        assert ((rows >= 0) & (rows < len(X))).all()
