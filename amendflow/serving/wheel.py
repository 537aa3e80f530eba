"""The wheel of amendflow-serve: the code and the dependencies of amendflow that serving needs.

It is packed from the installed files, because an export has neither a checkout nor a build tool at hand.
`python -m amendflow.serving.wheel DIR` writes it to a folder.
"""

import hashlib
import sys
import zipfile
from base64 import urlsafe_b64encode
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from amendflow.version import __version__

DEPENDENCIES = (
    "fastapi>=0.130",
    "fastapi-offline>=1.7.7",
    "httptools>=0.6",
    "numpy>=2.2",
    "orjson>=3.10",
    "prometheus-client>=0.22",
    "pydantic>=2.12",
    "rich>=14",
    "safetensors>=0.6",
    "scipy>=1.16",
    "typer>=0.20",
    "uvicorn>=0.59",
)
TABLE_DEPENDENCIES = ("duckdb>=2.0", "onnx>=1.18", "openpyxl>=3.1", "pandas>=3.0", "pyarrow>=21")
_PACKAGES = ("amendflow", "amendflow_cli", "amendflow_flows")
_SUFFIXES = (".py", ".typed")
_TRAINING = {
    *(f"amendflow/{name}" for name in ("data", "evaluation", "nn", "preparation", "report", "students", "teachers")),
    *(f"amendflow_flows/{name}" for name in ("benchmark", "runtime", "tracking")),
}
"""These packages cannot run without the whole product's dependencies, so they are left out."""


class Wheel(NamedTuple):
    """A built wheel."""

    version: str
    content: bytes

    @property
    def name(self) -> str:
        """Its file name."""
        return f"amendflow_serve-{self.version}-py3-none-any.whl"

    def requirements(self, folder: str, more: Iterable[str] = ()) -> list[str]:
        """The lines that install this wheel from `folder`, with its dependencies and `more` as they are here."""
        names = [*(line.partition(">")[0] for line in DEPENDENCIES), *more]
        pins = [f"{name}=={metadata.version(name).partition('+')[0]}" for name in names]
        return [f"--find-links {folder}", f"amendflow-serve=={self.version}", *pins]


@cache
def model_wheel() -> Wheel:
    """The wheel that travels with a model.

    Its version ends in a checksum of the code. Public indexes refuse such local versions, so pip can take no
    other package for it, and it replaces an installed one whose code differs.
    """
    return build_wheel(f"{__version__}+g{hashlib.sha256(b''.join(_sources().values())).hexdigest()[:8]}")


def build_wheel(version: str = __version__) -> Wheel:
    """Pack the installed code. The same code gives the same bytes."""
    info = f"amendflow_serve-{version}.dist-info"
    headers = [
        "Metadata-Version: 2.1",
        "Name: amendflow-serve",
        f"Version: {version}",
        "Summary: Serve models exported by amendflow, without torch, MLflow or Prefect.",
        "Requires-Python: >=3.11",
        "Provides-Extra: tables",
        *(f"Requires-Dist: {line}" for line in DEPENDENCIES),
        *(f'Requires-Dist: {line}; extra == "tables"' for line in TABLE_DEPENDENCIES),
    ]
    files = _sources() | {
        f"{info}/METADATA": "".join(f"{line}\n" for line in headers).encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nGenerator: amendflow\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": b"[console_scripts]\namend = amendflow_cli.main:main\n",
    }
    record = "".join(f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(buffer := BytesIO(), "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return Wheel(version, buffer.getvalue())


def _sources() -> dict[str, bytes]:
    roots = [Path(spec.origin).parent for spec in map(find_spec, _PACKAGES) if spec and spec.origin]
    return {
        path.relative_to(root.parent).as_posix(): path.read_bytes()
        for root in roots
        for path in sorted(root.rglob("*"))
        if path.suffix in _SUFFIXES and "/".join(path.relative_to(root.parent).parts[:2]) not in _TRAINING
    }


def _digest(content: bytes) -> str:
    return urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


if __name__ == "__main__":
    _wheel = build_wheel()
    Path(sys.argv[1], _wheel.name).write_bytes(_wheel.content)
