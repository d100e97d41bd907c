"""Variables that native libraries read once, when they are imported."""

import os

import platformdirs

# The environment of a worker. A pool of threads costs a request more than it saves.
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
}


def cache_compiled_kernels() -> None:
    """Keep numba's cache in a per-user folder: the package's own may be read-only."""
    os.environ.setdefault("NUMBA_CACHE_DIR", str(platformdirs.user_cache_path("shortlist")))


def use_one_thread() -> None:
    """For this process and those that it starts. Call it before importing NumPy or FAISS."""
    os.environ.update(ONE_THREAD)
