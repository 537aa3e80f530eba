"""What the small package, amendflow-serve, lacks, and what to install for it."""

from importlib.util import find_spec

from amendflow.errors import AmendError

_TABLE_PACKAGES = ("duckdb", "onnx", "openpyxl", "pandas", "pyarrow")


class NotInstalledError(AmendError, ImportError):
    """Something needs more than is installed."""


def require_tables(what: str) -> None:
    """Raise unless frames and table files can be read. `what` is the command or function that needs them."""
    if not all(map(find_spec, _TABLE_PACKAGES)):
        raise NotInstalledError(f"{what} needs the extra `tables`. Run: pip install 'amendflow-serve[tables]'")


def require_whole_product(what: str) -> None:
    """Raise in the small package. `what` is the command or function that needs them."""
    if not find_spec("amendflow.teachers"):
        raise NotInstalledError(
            f"{what} needs the full package amendflow; amendflow-serve only serves exported folders. "
            "Install amendflow with pip, from its wheel or git URL."
        )
