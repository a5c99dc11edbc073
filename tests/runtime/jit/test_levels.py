import platform

import numba
import pytest

from nearwood._runtime.jit import levels

NEHALEM = "+cx16,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,+ssse3,-avx,-avx2"
HASWELL = f"{NEHALEM},+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe"
SKYLAKE_X = f"{HASWELL},+avx512bw,+avx512cd,+avx512dq,+avx512f,+avx512vl"
ZEN_5 = f"{SKYLAKE_X},+avx512vnni,+avxvnni"


@pytest.mark.parametrize(
    ("machine", "reported", "setting", "expected"),
    [
        ("x86_64", ZEN_5, None, "avx512vnni"),
        ("AMD64", f"{HASWELL},+avxvnni", None, "avxvnni"),
        ("x86_64", SKYLAKE_X, None, "avx2"),
        ("x86_64", HASWELL.replace("+fma", "-fma"), None, "sse4"),
        ("x86_64", NEHALEM, None, "sse4"),
        ("x86_64", ZEN_5, "+avx2,+fma", "avx2"),
        ("x86_64", ZEN_5, "", "sse2"),
        ("x86_64", HASWELL, ZEN_5, "avx2"),  # A setting cannot ask for more than the CPU has.
        ("ppc64le", "+altivec", None, "generic"),
    ],
)
def test_the_best_level_that_cpu_and_settings_allow(machine, reported, setting, expected, monkeypatch):
    monkeypatch.setattr(numba.config, "CPU_FEATURES", setting)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(levels, "get_host_cpu_features", lambda: reported)
    assert levels.host_level.__wrapped__().name == expected


@pytest.mark.parametrize(("present", "expected"), [(True, "dotprod"), (False, "neon")])
def test_arms_dot_product_is_found_though_llvm_does_not_report_it(present, expected, monkeypatch):
    monkeypatch.setattr(numba.config, "CPU_FEATURES", None)
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    monkeypatch.setattr(levels, "get_host_cpu_features", lambda: "+neon,+crc")
    monkeypatch.setattr(levels, "numpy_features", {"ASIMDDP": present})
    assert levels.host_level.__wrapped__().name == expected
