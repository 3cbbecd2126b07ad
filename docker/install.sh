#!/usr/bin/env bash
# The image's steps, from the project's root. They run without Docker too: install.sh PREFIX
set -euo pipefail
prefix=$1
UV_PROJECT_ENVIRONMENT="$prefix/venv" uv sync --quiet --frozen --no-dev --no-editable --extra onnx
cp -r jobs conf "$prefix"
cd "$prefix"
NUMBA_CACHE_DIR="$prefix/kernels" venv/bin/python -c 'from oss_spark.workflows.training import warm_training; warm_training()'
