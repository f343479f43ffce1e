#!/bin/bash
# Usage: pin.sh FOLDER
# Rewrites constraints.txt with the versions that this virtual environment has, once the tests
# have passed on it.
set -euo pipefail
versions=$("$1/bin/python" -m pip list --format freeze --exclude pip)
cat >"$(dirname "$0")/constraints.txt" <<EOT
# The version of everything that the requirements bring in. Written by \`make pin\`.
$versions
EOT
