# The team stack: see docs/operations.md. Neither server has a login, so ports are published on loopback only.
name: amendflow

# The service mlflow builds the image, and the others use it.
x-service: &service
  image: amendflow
  pull_policy: never
  init: true
  restart: unless-stopped

x-offline: &offline
  DO_NOT_TRACK: "1"
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"

x-patience: &patience
  interval: 10s
  timeout: 10s
  retries: 5
  start_period: 120s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: amend
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?put a password of your own in .env}
      POSTGRES_DB: mlflow
    configs:
      - source: databases
        target: /docker-entrypoint-initdb.d/databases.sql
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *patience
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, amend, --dbname, prefect]

  mlflow:
    <<: *service
    build:
      context: .
      args:
        TORCH_BACKEND: ${TORCH_BACKEND:-cpu}
    pull_policy: build
    command: [mlflow, server, --host, 0.0.0.0, --port, "5000", --workers, "2", --artifacts-destination, /data/artifacts]
    environment:
      <<: *offline
      # The password stays out of the address, where some characters would need escaping.
      PGPASSWORD: *password
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://amend@postgres:5432/mlflow
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:*,127.0.0.1:*
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports:
      - 127.0.0.1:${AMEND_MLFLOW_PORT:-5000}:5000
    volumes:
      - mlflow:/data
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]

  prefect:
    <<: *service
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      <<: *offline
      PGPASSWORD: *password
      PREFECT_HOME: /data/prefect
      PREFECT_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://amend@postgres:5432/prefect
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /data/ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS: "5"
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:${AMEND_PREFECT_PORT:-4200}
    ports:
      - 127.0.0.1:${AMEND_PREFECT_PORT:-4200}:4200
    volumes:
      - prefect:/data
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/ready')"]

  worker:
    <<: *service
    # With both servers given, this starts the worker alone.
    command: [amend, up]
    environment:
      <<: *offline
      MLFLOW_TRACKING_URI: http://mlflow:5000
      PREFECT_API_URL: http://prefect:4200/api
      # For links, which a browser follows from outside the stack.
      AMEND_MLFLOW_UI_URL: http://localhost:${AMEND_MLFLOW_PORT:-5000}
      PREFECT_UI_URL: http://localhost:${AMEND_PREFECT_PORT:-4200}
    volumes:
      - worker:/data
      - ${AMEND_FILES:-./files}:/files:ro
    depends_on:
      mlflow: {condition: service_healthy}
      prefect: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test:
        - CMD
        - python
        - -c
        - >-
          import json, urllib.request as r;
          assert json.load(r.urlopen('http://prefect:4200/api/work_pools/amendflow'))['status'] == 'READY'

configs:
  databases:
    content: CREATE DATABASE prefect;

volumes:
  postgres:
  mlflow:
  prefect:
  worker:
