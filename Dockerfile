# One image for the MLflow server, the Prefect server and the worker, so that their versions agree.
FROM python:3.11-slim

# LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -r /var/lib/apt/lists \
    && useradd --create-home --uid 1000 amend \
    && install -d -o amend -g amend /data

# The stack gives no service a GPU, and torch without CUDA is several GB smaller. uv knows where each build is.
ARG TORCH_BACKEND=cpu
WORKDIR /src
COPY constraints.txt ./
RUN pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --constraint constraints.txt --torch-backend "$TORCH_BACKEND" torch

# The dependencies come before the source, so that an edit reinstalls amendflow alone.
COPY pyproject.toml ./
RUN python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*p['dependencies'], *p['optional-dependencies']['postgres'], sep='\n')" > requirements.txt \
    && pip install --no-cache-dir --constraint constraints.txt --requirement requirements.txt

COPY README.md ./
COPY amendflow amendflow
COPY flows flows
COPY cli cli
RUN pip install --no-cache-dir --no-deps .

USER amend
WORKDIR /data
ENV AMEND_HOME=/data/workspace AMEND_DATA_DIR=/data/datasets
CMD ["amend", "--help"]
