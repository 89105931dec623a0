# PostgreSQL, Prefect, MLflow and Dask on one host. See docs/operations.md.
# Neither UI asks for a login, so their ports are published on loopback only.
name: lassoflow

x-lassoflow: &lassoflow
  image: lassoflow
  pull_policy: never
  init: true
  restart: unless-stopped

# The worker and Dask see the home and the data at the same paths.
x-shared: &shared
  - home:/lassoflow
  - ${LASSOFLOW_DATA:?set it to the folder that holds the data and config}:/data:ro

x-database: &database
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}

x-clients: &clients
  PREFECT_API_URL: http://prefect:4200/api
  PREFECT_UI_URL: http://127.0.0.1:4200
  MLFLOW_TRACKING_URI: http://mlflow:5000
  LASSOFLOW_MLFLOW_UI_URL: http://127.0.0.1:5000
  DASK_SCHEDULER_ADDRESS: tcp://dask-scheduler:8786

# For the data's stores. Each is passed on from the shell that starts compose, if it is set there.
x-credentials: &credentials
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_REGION:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:
  AZURE_STORAGE_ACCOUNT_NAME:
  AZURE_STORAGE_ACCOUNT_KEY:
  AZURE_STORAGE_SAS_TOKEN:
  GOOGLE_APPLICATION_CREDENTIALS:
  PGUSER:
  PGPASSWORD:

x-patience: &patience
  interval: 10s
  timeout: 10s
  retries: 30

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: lassoflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *patience
      # Over TCP, which stays closed until the databases have been created.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, lassoflow]

  prefect:
    <<: *lassoflow
    # The only service that builds, since parallel builds of one tag collide.
    build:
      context: ..
      dockerfile: infra/Dockerfile
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      <<: *database
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://lassoflow@postgres:5432/prefect
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      # On disk, so that a run outlives a restart of the server.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_HOME: /lassoflow/prefect
    volumes: [home:/lassoflow]
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]

  # Creates MLflow's tables, or brings them up to date for a newer MLflow.
  mlflow-schema:
    <<: *lassoflow
    restart: "no"
    command: mlflow db upgrade postgresql+psycopg://lassoflow@postgres:5432/mlflow
    environment: *database
    depends_on:
      postgres: { condition: service_healthy }

  mlflow:
    <<: *lassoflow
    # Without the allowed hosts it refuses the worker's calls, while its health check passes.
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 2
      --backend-store-uri postgresql+psycopg://lassoflow@postgres:5432/mlflow
      --artifacts-destination /artifacts
      --allowed-hosts mlflow:5000,127.0.0.1:5000,localhost:5000
    environment:
      <<: *database
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes: [artifacts:/artifacts]
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      mlflow-schema: { condition: service_completed_successfully }
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]

  dask-scheduler:
    <<: *lassoflow
    command: dask scheduler --port 8786 --no-dashboard

  dask-worker:
    <<: *lassoflow
    command: >-
      dask worker tcp://dask-scheduler:8786 --nthreads ${DASK_THREADS:-2}
      --no-dashboard
    volumes: *shared
    depends_on: [dask-scheduler]
    deploy:
      replicas: ${DASK_WORKERS:-2}

  deploy:
    <<: *lassoflow
    restart: "no"
    command: [lassoflow, deploy, --config, "${LASSOFLOW_CONFIG:-demo}", --cron, "${LASSOFLOW_CRON:-0 2 * * *}"]
    environment:
      <<: *clients
      LASSOFLOW_WEBHOOK: ${LASSOFLOW_WEBHOOK:-}
    volumes: *shared
    depends_on:
      prefect: { condition: service_healthy }

  worker:
    <<: *lassoflow
    command: prefect worker start --pool lassoflow
    environment:
      <<: [*clients, *credentials]
    volumes: *shared
    stop_grace_period: 45s
    depends_on:
      deploy: { condition: service_completed_successfully }
      mlflow: { condition: service_healthy }
      dask-worker: { condition: service_started }

volumes:
  postgres:
  artifacts:
  home:
