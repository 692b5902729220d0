"""Kernel benchmarks, written for pytest-benchmark with the fixtures of conftest.py."""
