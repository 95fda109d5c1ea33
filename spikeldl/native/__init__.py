"""Compile a model on the host into a C library, and a program, for any listed CPU."""

from spikeldl.native.products import Products, compile_model

__all__ = ["Products", "compile_model"]
