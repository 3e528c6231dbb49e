"""Usage: python -m benchmarks [PATTERN...]

Runs the groups whose name contains a PATTERN, or all groups, and prints one Markdown table.
"""

import sys
import warnings
from importlib import import_module

import torch

GROUPS = [
    "single_updates",
    "batches",
    "containers",
    "queries",
    "merging",
    "online_metrics",
    "segments",
    "scopes",
    "polling",
    "alarms",
    "multilabel",
    "entities",
    "curves",
    "confusion_matrices",
    "summary_updates",
    "end_to_end",
    "prequential_evaluation",
    "tensors",
    "gpu",
    "dataframes",
    "spark",
    "command_line",
    "scaling",
]
if not torch.cuda.is_available():
    GROUPS.remove("gpu")

patterns = sys.argv[1:]
warnings.simplefilter("ignore")
print("| work | streamprec | fastest peer | its figure | ratio |\n|---|--:|---|--:|--:|")
for group in GROUPS:
    if not patterns or any(pattern in group for pattern in patterns):
        module = import_module(f"benchmarks.{group}")
        heading = module.__doc__.splitlines()[0].rstrip(".")
        print(f"| **{heading}** | | | | |")
        for table_row in module.run_benchmarks():
            print(table_row, flush=True)
