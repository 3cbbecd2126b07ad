# From the project's root: docker build -f docker/Dockerfile -t oss-spark .
FROM debian:bookworm-slim

# Debian drops old versions of a package, so a pin would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        ca-certificates openjdk-17-jre-headless procps python3-venv tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 185 spark \
    && install -d -o spark /opt/oss_spark /data

USER 185
WORKDIR /opt/oss_spark
COPY pyproject.toml uv.lock README.md LICENSE source/
COPY oss_spark source/oss_spark
COPY jobs jobs
COPY conf conf
# The kernels are saved beside their source, where any user of the image can read them.
RUN python3 -m venv /tmp/uv \
    && /tmp/uv/bin/pip install --no-cache-dir uv==0.14.0 \
    && UV_PROJECT_ENVIRONMENT=/opt/oss_spark/venv /tmp/uv/bin/uv sync --project source \
        --no-cache --frozen --no-dev --no-editable --extra onnx \
    && rm -rf /tmp/uv \
    && venv/bin/python -c 'import oss_spark; oss_spark.warm_up()'

ENV PATH=/opt/oss_spark/venv/bin:$PATH \
    PYSPARK_PYTHON=/opt/oss_spark/venv/bin/python
WORKDIR /data
ENTRYPOINT ["tini", "--"]
CMD ["oss-spark", "--help"]
