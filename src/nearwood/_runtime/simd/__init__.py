"""Vector instructions, and other LLVM intrinsics, for use in kernels."""
