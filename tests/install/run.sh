#!/usr/bin/env bash
# Install spikeldl outside the checkout, as users do, and use it there. Needs a package index.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
host=${HOST_PYTHON:-$checkout/.venv/bin/python}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

site_packages() { "$1" -c "import sysconfig; print(sysconfig.get_path('purelib'))"; }
quietly() { "$@" >step.log 2>&1 || { cat step.log; exit 1; }; }
install() { "$host" -m pip --python "$1/bin/python" install --quiet "${@:2}"; }

quietly "$host" -m build --outdir dist "$checkout"

# These two borrow the training stack, which is several GB, but not the checkout's spikeldl.
for source in wheel git; do
    "$host" -m venv --without-pip "$source"
    site_packages "$host" >"$(site_packages "$source/bin/python")/training-stack.pth"
done
install wheel --no-deps --ignore-installed dist/*.whl
install git --no-deps --ignore-installed "git+file://$checkout"
quietly wheel/bin/spikeldl demo --out demo
test -s demo/report.html
echo "The demo runs from the wheel."
for source in wheel git; do
    spikeldl=$source/bin/spikeldl model=run-$source/snn.onnx
    "$source/bin/python" -c "import spikeldl, sys; assert spikeldl.__file__.startswith(sys.prefix)"
    quietly "$spikeldl" train demo/digits.csv --labels 'digit_*' --out "run-$source" \
        --epochs 2 --width 16 --depth 2
    quietly "$spikeldl" compile "$model" --cpu host --out "native-$source"
    "$spikeldl" predict "$model" demo/digits.csv --engine event --out "$source.csv"
    "native-$source/stream" <demo/digits.csv | cmp - "$source.csv"
    echo "The $source install trains, compiles and predicts."
done

"$host" -m venv --without-pip base
install base dist/*.whl
size_mb=$(du -sm base | cut -f1)
test "$size_mb" -lt 200
base/bin/spikeldl predict run-wheel/snn.onnx demo/digits.csv --out base.csv
base/bin/python - <<'PYTHON'
import numpy as np

base, host = (np.loadtxt(name, delimiter=",", skiprows=1) for name in ("base.csv", "wheel.csv"))
assert base.shape == (1797, 10)
np.testing.assert_allclose(base, host, atol=1e-5)
PYTHON
if base/bin/spikeldl train demo/digits.csv --labels 'digit_*' --out run 2>refusal.log; then exit 1; fi
grep -qF 'pip install "spikeldl[train]"' refusal.log
echo "The base install takes $size_mb MB, predicts, and names the extra that training needs."
