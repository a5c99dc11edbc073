"""Compiling and caching kernels. Only this folder and `simd` use the private parts of Numba."""
