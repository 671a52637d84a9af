"""The few array operations that NumPy, PyTorch and CuPy spell differently."""

from functools import lru_cache
from typing import Any

import array_api_compat
import numpy as np

#: A NumPy, PyTorch or CuPy array. They share no base class.
type Array = Any
_HOST_TYPES = (np.ndarray, np.generic)


def on_host(array: Array) -> bool:
    """Whether NumPy holds the array."""
    return isinstance(array, _HOST_TYPES)


def namespace(array: Array) -> Any:
    """The array's library, with the names of the array API standard."""
    return np if on_host(array) else array_api_compat.array_namespace(array)


def to_host(array: Array) -> Array:
    """The same values as a NumPy array."""
    if isinstance(array, np.ndarray):
        return array
    if array_api_compat.is_torch_array(array):
        return array.numpy(force=True)
    if array_api_compat.is_cupy_array(array):
        return array.get()
    return np.from_dlpack(array, device="cpu") if is_standard(array) else np.asarray(array)


def is_standard(array: Any) -> bool:
    """Whether it is an array of another library than NumPy that follows the array API standard."""
    return not on_host(array) and array_api_compat.is_array_api_obj(array)


def move_to(array: Array, like: Array) -> Array:
    """The same values and type, in the library and on the device of `like`."""
    if on_host(like) or not on_host(array):
        return array
    return namespace(like).asarray(np.ascontiguousarray(array), device=like.device)


def usable_on_device(array: Array) -> Array:
    """A PyTorch or CuPy array without its gradients; or an error if we cannot work on it."""
    if not hasattr(type(array), "mT"):
        raise TypeError(
            "Arrays of CuPy before version 14 are not supported. Upgrade it, or pass X.get()."
        )
    if array_api_compat.is_cupy_array(array):
        return array
    if array.device.type == "mps":
        raise TypeError(
            "Apple's GPUs (mps) have no float64, which whitening needs. Pass X.cpu() instead."
        )
    return array.detach().resolve_conj().resolve_neg()


def is_complex(array: Array) -> bool:
    return _traits(array.dtype)[0]


def is_single(array: Array) -> bool:
    return _traits(array.dtype)[1]


@lru_cache(typed=True)  # the types of two libraries must not be compared
def _traits(dtype: Any) -> tuple[bool, bool]:
    """Whether a type is complex, and single. All three libraries name their types alike."""
    name = str(dtype)
    return "complex" in name, name.endswith(("float32", "complex64"))


def epsilon(array: Array) -> float:
    """The relative rounding error of the array's precision."""
    return 2.0**-23 if is_single(array) else 2.0**-52


def dtype_like(array: Array, *, single: bool | None = None, complex: bool | None = None) -> Any:
    """The array's floating type, with its precision or its kind changed."""
    xp = namespace(array)
    single = is_single(array) if single is None else single
    if is_complex(array) if complex is None else complex:
        return xp.complex64 if single else xp.complex128
    return xp.float32 if single else xp.float64


def cast(array: Array, dtype: Any) -> Array:
    return array if array.dtype == dtype else namespace(array).asarray(array, dtype=dtype)


def move_like(values: Array, like: Array) -> Array:
    """Real or complex `values` on the device of `like`, in its precision."""
    dtype = dtype_like(like, complex=is_complex(values))
    if on_host(like):
        return np.asarray(to_host(values), dtype=dtype)
    if on_host(values):
        values = np.array(values)  # PyTorch takes neither negative strides nor read-only memory
    return namespace(like).asarray(values, dtype=dtype, device=like.device)


def empty(shape: tuple[int, ...], like: Array, dtype: Any = None) -> Array:
    dtype = like.dtype if dtype is None else dtype
    return namespace(like).empty(shape, dtype=dtype, device=like.device)


def zeros(shape: tuple[int, ...], like: Array, dtype: Any = None) -> Array:
    dtype = like.dtype if dtype is None else dtype
    return namespace(like).zeros(shape, dtype=dtype, device=like.device)


def permuted(array: Array, axes: tuple[int, ...]) -> Array:
    """A view with the axes in another order."""
    return namespace(array).permute_dims(array, axes)


def contiguous(array: Array, dtype: Any = None) -> Array:
    """A copy laid out in the order of its axes, so that loops over the last one are fast."""
    copy = empty(array.shape, array, dtype)
    copy[...] = array
    return copy


def weighted_sum(values: Array, weights: Array) -> Array:
    """In double precision, and left on the device, so that the host need not wait for it."""
    return (values * cast(weights, namespace(values).float64)).sum()


def row_means(array: Array) -> Array:
    """``(..., 1)``. Over short rows a product is several times quicker than NumPy's mean."""
    length = array.shape[-1]
    weights = namespace(array).full((length,), 1 / length, dtype=array.dtype, device=array.device)
    return (array.reshape(-1, length) @ weights).reshape(*array.shape[:-1], 1)


def squared(array: Array) -> Array:
    """The squared modulus."""
    if not is_complex(array):
        return array * array
    modulus = abs(array)
    modulus *= modulus
    return modulus
