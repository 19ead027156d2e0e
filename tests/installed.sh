#!/usr/bin/env bash
# Install gpsim into an empty environment outside the checkout, and run the demos and the experiment files.
#   [PYTHON=python3] tests/installed.sh PIP_ARGUMENT...
set -euo pipefail
unset PYTHONPATH NUMBA_CACHE_DIR
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT

"${PYTHON:-python3}" -m venv "$home/env"
"$home/env/bin/pip" install --quiet --no-compile "$@"
cd "$home"
cp -r env/share/gpsim/* .

# Run a command that must write a report into the folder named first.
reports() {
    echo "gpsim ${*:2} -o $1"
    env/bin/gpsim "${@:2}" -o "$1" >log 2>&1 || { cat log >&2; exit 1; }
    grep -q '</html>' "$1/report.html" "$1/run/report.html" 2>/dev/null || { echo "No report in $1." >&2; exit 1; }
}

reports images demo
reports livers annotate demo
reports grid sweep experiments/grid.yaml --set store=images/demo.h5 --cluster cluster.yaml --workers 2
reports modality2011 sweep experiments/modality2011.yaml --set store=images/demo.h5 --set seeds=0
reports liver2014 sweep experiments/liver2014.yaml --set store=livers/demo.h5 \
    --set answers=livers/answers.csv --set questions=livers/questions.csv --set folds=2
echo "Installed, gpsim works on $(env/bin/python --version)."
