"""Our side of the benchmark under pytest-benchmark, to compare one commit with another.

pytest bench --benchmark-autosave --benchmark-compare -k "shapes or serving"
"""

import pytest

from .datasets import Unavailable
from .libraries import RunConfig
from .workloads import GROUPS, ON_REQUEST

CASES = [
    pytest.param(workload, id=f"{group}-{workload.name}", marks=pytest.mark.benchmark(group=group))
    for group, workloads in GROUPS.items()
    for workload in workloads
    if workload.warm_up and group not in ON_REQUEST
]


@pytest.mark.parametrize("workload", CASES)
def test_call(benchmark, workload):
    try:
        config = RunConfig(workload.model, workload.params, 2, workload.data())
    except Unavailable as reason:
        pytest.skip(str(reason))
    with workload.task("nearwood", config) as trial:
        benchmark.extra_info["score"] = trial.check(trial.run())
        benchmark(trial.run)
