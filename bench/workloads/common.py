"""What a workload is, and the peers and tables that several groups share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .. import tasks
from ..datasets import (
    Data,
    as_form,
    classes,
    friedman,
    points,
    split,
)

small = partial(classes, 150, 4)


@dataclass(frozen=True)
class Workload:
    name: str
    about: str
    data: Callable[[], Data]
    peers: str = "sklearn"
    also: str = ""
    task: Callable[..., Any] = tasks.fit
    model: str = "classifier"
    params: dict[str, Any] = field(default_factory=dict)
    peer_task: Callable[..., Any] | None = None
    environment: tuple[tuple[str, str], ...] = ()
    warm_up: bool = True  # Run on a few rows first, so that no library is timed while it loads.


def tree(name: str, about: str, data: Any, peers: str = "sklearn", also: str = "", **params: Any) -> Workload:
    model = params.pop("model", "regressor" if getattr(data, "func", None) is friedman else "classifier")
    return Workload(name, about, data, peers, also, params.pop("task", tasks.fit), model, params)


def search(name: str, about: str, data: Any, peers: str, also: str = "", **params: Any) -> Workload:
    task = params.pop("task", tasks.search)
    return Workload(name, about, data, peers, also, task, "neighbors", {"n_neighbors": 10} | params)


def whole(name: str, about: str, task: Any, data: Any = small, **more: Any) -> Workload:
    return Workload(name, about, data, **{"peers": "", "task": task, "warm_up": False} | more)


def formed(data: Callable[[], Data], form: str) -> Callable[[], Data]:
    return lambda: as_form(data(), form)


def queried(data: Callable[..., Data], rows: int, **options: Any) -> Callable[[], Data]:
    """Only so many rows to train on, and the rest to predict."""
    return lambda: split(*data(**options)[:2], rows)


BINNED = "sklearn onedal-binned"
OTHER_TREES = "onedal xgboost xgboost-binned ydf"
BRUTE = "sklearn onedal faiss"
KD = "pykdtree nanoflann"
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+f16c,+popcnt,+lzcnt",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "FAISS_OPT_LEVEL": "avx2",
}
SSE4_ONLY = {
    "NUMBA_CPU_NAME": "sandybridge",
    "NUMBA_CPU_FEATURES": "+avx",  # Below AVX2, kernels are compiled for SSE4.
    "OPENBLAS_CORETYPE": "Nehalem",
    "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
    "FAISS_OPT_LEVEL": "generic",
}

dense = partial(classes, 500_000)
medium = partial(classes, 60_000, seed=1)
narrow = partial(classes, 200_000, 8, seed=2)
wide = partial(classes, 4_000, 1_000)
numbers = partial(friedman, 200_000, 6)
normal = partial(points, "normal", 200_000, 128)
modest = partial(points, "normal", 30_000, 32, 1_000)
FRAMES = ["adult", "flights", "covertype_cat", "connect4", "kddcup99_10pct"]
