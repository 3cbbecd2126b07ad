# From the project's root: docker build -f docker/Dockerfile -t oss-spark .
FROM python:3.11-slim-bookworm

# Debian drops old versions of a package, so a pin would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir uv==0.14.0 \
    && useradd --create-home --uid 185 spark \
    && install -d -o spark /opt/oss_spark /data

USER 185
WORKDIR /home/spark/source
COPY pyproject.toml uv.lock README.md LICENSE docker/install.sh ./
COPY oss_spark oss_spark
COPY jobs jobs
COPY conf conf
RUN UV_NO_CACHE=1 bash install.sh /opt/oss_spark

ENV PATH=/opt/oss_spark/venv/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/oss_spark/kernels \
    PYSPARK_PYTHON=/opt/oss_spark/venv/bin/python
WORKDIR /data
ENTRYPOINT ["tini", "--"]
CMD ["oss-spark", "--help"]
