import platform

import numba
import pytest

from nearwood._runtime.jit import levels


@pytest.mark.parametrize("present", [True, False])
def test_arms_dot_product_is_found_though_llvm_does_not_report_it(present, monkeypatch):
    monkeypatch.setattr(numba.config, "CPU_FEATURES", None)
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    monkeypatch.setattr(levels, "get_host_cpu_features", lambda: "+neon,+crc")
    monkeypatch.setattr(levels, "numpy_features", {"ASIMDDP": present})
    assert ("dotprod" in levels.cpu_features.__wrapped__()) == present
