"""Variables that native libraries read once, when they are imported."""

import os

import platformdirs

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


def cache_compiled_kernels() -> None:
    """Keep numba's cache in a per-user folder: the package's own may be read-only."""
    os.environ.setdefault("NUMBA_CACHE_DIR", str(platformdirs.user_cache_path("shortlist")))


def use_one_thread() -> None:
    """Call before importing NumPy or FAISS: a thread pool costs a request more than it saves."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
