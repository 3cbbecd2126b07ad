#!/usr/bin/env bash
# Builds what spark-submit needs, in the folder given (default: dist):
#   environment.tar.gz  oss_spark, its libraries and its compiled kernels, without pyspark
#   oss_spark-*.whl     the package alone
# Run it on the cluster's kind of Linux, with PYTHON set to an interpreter that every node has.
set -euo pipefail
out=$(realpath -m "${1:-dist}")
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

uv build --quiet --wheel --out-dir "$work"
uv venv --quiet --python "${PYTHON:-3.11}" "$work/env"
uv export --quiet --frozen --no-dev --no-hashes --no-emit-project --prune pyspark >"$work/libraries.txt"
uv pip install --quiet --python "$work/env" --link-mode copy --no-deps -r "$work/libraries.txt" "$work"/*.whl

# numba checks a source's time against its cache, and an archive keeps only whole seconds.
find "$work"/env/lib/*/site-packages/oss_spark -name '*.py' -exec touch -d '2020-01-01' {} +
(cd "$work" && env/bin/python -c 'import oss_spark; oss_spark.warm_up()')

# A node sets the mode of every file that it unpacks, so what no job reads is left out.
find "$work"/env/lib -type d \( -name tests -o -name include \) -prune -exec rm -rf {} +
find "$work"/env/lib -path "*/oss_spark/*" -name "*.lock" -delete

mkdir -p "$out"
tar -C "$work/env" -cf - . | gzip -1 >"$out/environment.tar.gz"
mv "$work"/*.whl "$out"
