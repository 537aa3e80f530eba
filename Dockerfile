# One image for the MLflow server, the Prefect server and the worker, so that their versions agree.
FROM python:3.11-slim

# An index of CPU-only torch builds makes the image several GB smaller.
ARG PIP_EXTRA_INDEX_URL

COPY pyproject.toml constraints.txt README.md /src/
COPY amendflow /src/amendflow
COPY flows /src/flows
COPY cli /src/cli
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[postgres]" \
    && rm -r /src \
    && useradd --create-home --uid 1000 amend \
    && install -d -o amend -g amend /data

USER amend
WORKDIR /data
ENV AMEND_HOME=/data/workspace AMEND_DATA_DIR=/data/datasets
CMD ["amend", "--help"]
