"""Speed, as ratios measured in one run. Each module is a command: `python -m benchmarks.NAME`."""

import os

# Where these are set, OpenBLAS may choose slower kernels, which would flatter netdsl.
for variable in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
    os.environ.pop(variable, None)
