"""Train a Lightning model on scikit-learn's digits on two ranks, and resume from a checkpoint."""

import os
import tempfile
from datetime import timedelta

import lightning
import torch
from lightning.pytorch.strategies import DDPStrategy
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score, roc_auc_score, top_k_accuracy_score
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import MetricCollection

from streamprec import TopK
from streamprec.torch import Metric

TRAIN_ROW_COUNT = 1200
X, y = (torch.tensor(array) for array in load_digits(return_X_y=True))
X = X.float() / 16


class DigitClassifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(64, 10)
        self.metrics = MetricCollection(
            {
                "f1": Metric("f1", "macro"),
                "top3": Metric("accuracy", template=TopK(3)),
                "auc": Metric("roc_auc", "macro", logits=True),
            }
        )

    def training_step(self, batch):
        features, labels = batch
        return torch.nn.functional.cross_entropy(self.layer(features), labels)

    def validation_step(self, batch):
        features, labels = batch
        self.metrics.update(self.layer(features), labels)
        for name, metric in self.metrics.items():
            self.log(name, metric)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)

    def train_dataloader(self):
        return self.create_loader(slice(TRAIN_ROW_COUNT))

    def val_dataloader(self):
        return self.create_loader(slice(TRAIN_ROW_COUNT, None))

    def create_loader(self, rows):
        shard = slice(self.global_rank, None, 2)  # DistributedSampler would pad with duplicates.
        return DataLoader(TensorDataset(X[rows][shard], y[rows][shard]), batch_size=50)


def train_model(rank, directory):
    os.environ.update(
        GLOO_SOCKET_IFNAME="lo", LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1", MASTER_PORT="0"
    )
    torch.distributed.init_process_group(
        "gloo", f"file://{directory}/rendezvous", timedelta(minutes=2), world_size=2, rank=rank
    )
    checkpoint = None
    for epochs in (2, 3):
        model = DigitClassifier()
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=2,
            strategy=DDPStrategy(),
            max_epochs=epochs,
            default_root_dir=directory,
            use_distributed_sampler=False,
            logger=False,
            enable_progress_bar=False,
        )
        trainer.fit(model, ckpt_path=checkpoint)
        checkpoint = trainer.checkpoint_callback.best_model_path

        y_true = y[TRAIN_ROW_COUNT:]
        probabilities = model.layer(X[TRAIN_ROW_COUNT:]).softmax(1).detach()
        expected = {
            "f1": f1_score(y_true, probabilities.argmax(1), average="macro"),
            "top3": top_k_accuracy_score(y_true, probabilities, k=3),
            "auc": roc_auc_score(y_true, probabilities, multi_class="ovr"),
        }
        logged = {name: value.item() for name, value in trainer.callback_metrics.items()}
        for name in expected:
            assert abs(logged[name] - expected[name]) < 1e-5, (logged, expected)
        if rank == 0:
            formatted = [f"{name} {value:.3f}" for name, value in logged.items()]
            print(f"After {epochs} epochs:", *formatted)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        torch.multiprocessing.spawn(train_model, (directory,), nprocs=2)
