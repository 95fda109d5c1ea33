"""The event engine: one kernel, generated for each network and compiled by LLVM for any CPU.

`kernel` writes it, `compiler` turns it into an object file, and `engine` calls it from Python.
"""
