import numpy as np
from numpy.typing import NDArray


def points(count: int, dimensions: int) -> NDArray[np.float64]:
    """The Halton set: each axis mirrors the digits of 1, 2, 3, ... in another prime base."""
    bases = (2, 3, 5, 7)[:dimensions]
    return np.array([[mirror(index, base) for base in bases] for index in range(1, count + 1)])


def mirror(index: int, base: int) -> float:
    return (index % base + mirror(index // base, base)) / base if index else 0.0
