"""Two torch ranks each score their own rows, then gather the counts."""

import os
import tempfile

import torch
from torch import distributed, multiprocessing

from streamprec import Accumulator
from streamprec.torch import all_gather

ROW_COUNT = 1001
WORLD_SIZE = 2


def evaluate_rank(rank, directory):
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    backend = "nccl" if torch.cuda.device_count() >= WORLD_SIZE else "gloo"
    if backend == "nccl":
        torch.cuda.set_device(rank)  # NCCL gathers through each rank's current device.
    distributed.init_process_group(
        backend, f"file://{directory}/rendezvous", rank=rank, world_size=WORLD_SIZE
    )
    torch.manual_seed(0)
    labels = torch.randint(3, (ROW_COUNT,))
    logits = torch.randn(ROW_COUNT, 3) + 2 * torch.nn.functional.one_hot(labels)

    # Not DistributedSampler, which pads the ranks with duplicate rows.
    shard = slice(rank, ROW_COUNT, WORLD_SIZE)
    accumulator = Accumulator()
    accumulator.update_many(labels[shard], logits[shard].argmax(dim=1))

    merged = all_gather(accumulator)
    assert merged.total == ROW_COUNT
    if rank == 0:
        print(merged.report())
    distributed.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        multiprocessing.spawn(evaluate_rank, (directory,), nprocs=WORLD_SIZE)
