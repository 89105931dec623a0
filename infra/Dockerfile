# One image for every part: Prefect's server and worker, MLflow's server, and Dask.
# Build it from the repository's root: docker build -f infra/Dockerfile -t lassoflow .

FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
# Every source and export. The extra sql also gives MLflow its driver for PostgreSQL.
RUN python -m venv /opt/lassoflow \
    && /opt/lassoflow/bin/pip install --no-cache-dir '.[azure,delta,demo,gcs,onnx,s3,sql,xlsx]'

FROM python:3.11-slim
RUN useradd --create-home --uid 10001 lassoflow \
    && install --directory --owner lassoflow --group lassoflow /lassoflow /artifacts /data \
    && install --directory --owner lassoflow --group lassoflow /var/cache/numba
COPY --from=build /opt/lassoflow /opt/lassoflow
# The installed package is read-only, so compiled kernels and Prefect's UI go elsewhere.
ENV PATH=/opt/lassoflow/bin:$PATH \
    LASSOFLOW_HOME=/lassoflow \
    NUMBA_CACHE_DIR=/var/cache/numba \
    PREFECT_UI_STATIC_DIRECTORY=/home/lassoflow/prefect-ui \
    OMP_WAIT_POLICY=passive \
    GOMP_SPINCOUNT=300 \
    DO_NOT_TRACK=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    PREFECT_SERVER_ANALYTICS_ENABLED=false
USER 10001
WORKDIR /data
# The kernels are compiled for the builder's CPU. Another kind compiles its own on first use.
RUN --mount=source=infra/compile_kernels.py,target=/tmp/compile_kernels.py \
    python /tmp/compile_kernels.py
CMD ["lassoflow", "--help"]
