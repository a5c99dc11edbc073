import copy
import pickle

import numpy as np
import pytest

from nearwood._runtime import inline_subkernel, kernel, subkernel
from nearwood._runtime.jit.struct import Struct


class Scale(Struct):
    factor: float
    shift: int


class Job(Struct):
    cells: np.ndarray
    scale: Scale
    by_row: bool


@inline_subkernel
def scaled(scale, value):
    return value * scale.factor + scale.shift


@subkernel
def last_cell(job):
    if job.by_row:  # Each branch only compiles for one number of dimensions.
        return job.cells[job.cells.shape[0] - 1, job.cells.shape[1] - 1]
    return float(job.cells[len(job.cells) - 1])


@kernel
def scaled_last_cell(job):
    return scaled(job.scale, last_cell(job))


@pytest.fixture
def job():
    return Job(cells=np.arange(6.0).reshape(2, 3), scale=Scale(factor=0.5, shift=-3), by_row=True)


def test_kernels_see_arrays_numbers_and_inner_structs(job):
    assert scaled_last_cell(job) == -0.5
    job.cells[1, 2] = 10
    assert scaled_last_cell(job) == 2


def test_a_flag_compiles_only_its_branch(job):
    assert scaled_last_cell(job.replace(cells=np.array([1, 8], np.int16), by_row=False)) == 1


def test_new_values_need_no_new_compilation(job):
    scaled_last_cell(job)
    compiled = len(scaled_last_cell.signatures)
    assert scaled_last_cell(job.replace(cells=np.ones((4, 1)), scale=Scale(factor=2.0, shift=1))) == 3
    assert len(scaled_last_cell.signatures) == compiled


def test_a_struct_could_not_hold_a_stale_or_strided_array(job):
    with pytest.raises(AttributeError, match="replace"):
        job.cells = np.zeros((1, 1))
    with pytest.raises(ValueError, match="Job.cells must be C-contiguous"):
        job.replace(cells=job.cells[:, ::2])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda job: pickle.loads(pickle.dumps(job))])
def test_a_copy_points_at_its_own_arrays(job, duplicate):
    twin = duplicate(job)
    job.cells[:] = 0
    assert scaled_last_cell(twin) == -0.5


def test_python_cannot_call_a_subkernel(job):
    with pytest.raises(TypeError, match="Only compiled code"):
        last_cell(job)
