"""Keeps the idle threads of one process's BLAS off the cores that the others need."""

import os


def limit_spinning() -> None:
    """Has idle threads sleep after 2^20 cycles, and not after a tenth of a second.

    OpenBLAS reads the variable when it is loaded, so call this before numpy is imported.
    """
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
