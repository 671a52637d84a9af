"""The one place that imports matplotlib, so that the package works without it."""

from typing import Any


def new_axes(n_rows: int = 1, n_columns: int = 1, **options: Any) -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plotting needs matplotlib: pip install matplotlib") from error
    return pyplot.subplots(n_rows, n_columns, layout="constrained", **options)[1]
