"""The project's own speed benchmark, which `make bench` runs."""
