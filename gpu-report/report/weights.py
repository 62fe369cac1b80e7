"""The models' weights and inputs. They are noise made on the spot, so no file has to hold them."""

import math
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def noise(name: str, shape: Sequence[int], low: float, high: float) -> NDArray[np.float32]:
    # Unlike its newer generators, NumPy keeps this one's numbers the same in every release.
    random = np.random.RandomState(zlib.crc32(name.encode()))
    return random.uniform(low, high, tuple(shape)).astype(np.float32)


def weight(name: str, shape: Sequence[int]) -> NDArray[np.float32]:
    """The ranges keep each layer's outputs about as large as its inputs."""
    if len(shape) > 1:
        bound = math.sqrt(3 / math.prod(shape[1:]))
        return noise(name, shape, -bound, bound)
    is_offset = name.endswith(("bias", "running_mean"))
    return noise(name, shape, -0.1, 0.1) if is_offset else noise(name, shape, 0.5, 1.5)


def image(shape: Sequence[int]) -> NDArray[np.float32]:
    return noise("image", shape, -2, 2)
