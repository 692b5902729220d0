"""Cython kernels. Private to zipcore: they release the GIL and return statuses, and hold no policy."""
