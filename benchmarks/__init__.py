"""Benchmarks of streamprec against peer libraries, which also check that the results agree.

They use only the public API, so that they run against earlier releases too.
"""

import os

# These must be set before NumPy or torch is imported. OMP_NUM_THREADS stays unset because Arrow
# reads it, and the dataframe engines should use every core.
os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import torch

torch.set_num_threads(1)

# torcheval 0.0.7 decorates its kernels with `torch.jit.script`, which torch 2.16 removed.
# They run the same operations without it.
torch.jit.script = lambda function: function
