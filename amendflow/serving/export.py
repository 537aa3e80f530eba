"""An exported folder: the bundle, its network as ONNX, and all that is needed to serve it elsewhere."""

import sys
from pathlib import Path

from amendflow.model.bundle import Bundle
from amendflow.model.folder import FILES, MANIFEST, ONNX_FILE
from amendflow.serving.onnx_model import to_onnx
from amendflow.serving.wheel import model_wheel

_DOCKERFILE = """\
FROM python:{python}-slim
WORKDIR /model
COPY requirements.txt amendflow_serve-*.whl ./
RUN pip install --no-cache-dir --requirement requirements.txt && useradd --uid 1000 amend
COPY --chown=amend {files} ./
USER amend
EXPOSE 8000
CMD ["amend", "serve", "/model", "--host", "0.0.0.0", "--port", "8000"]
"""


def export_model(bundle: Bundle, folder: Path) -> list[str]:
    """Write the folder, and return the names under which the user's own files were kept instead of ours."""
    wheel, python = model_wheel(), f"{sys.version_info.major}.{sys.version_info.minor}"
    extra = {
        ONNX_FILE: to_onnx(bundle),
        wheel.name: wheel.content,
        "requirements.txt": "".join(f"{line}\n" for line in wheel.requirements(".")).encode(),
        "Dockerfile": _DOCKERFILE.format(python=python, files=" ".join([MANIFEST, *FILES])).encode(),
    }
    bundle.save(folder, extra)
    return [name for name, content in extra.items() if (folder / name).read_bytes() != content]
