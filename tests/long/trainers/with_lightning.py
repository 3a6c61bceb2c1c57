"""Lightning's Trainer: four epochs of ten steps, each followed by a validation."""

import time

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.utilities import grad_norm
from script import PACE, fail, hang, kill, main


class Model(lightning.LightningModule):
    def __init__(self, lr=0.05):
        super().__init__()
        self.save_hyperparameters()
        self.net = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1))

    def loss(self, name, batch):
        self.log(name, loss := torch.nn.functional.mse_loss(self.net(batch[0]), batch[1]))
        return loss

    def training_step(self, batch):
        time.sleep(PACE)
        if self.global_step == self.at:
            self.mishap()
        return self.loss("train_loss", batch)

    def validation_step(self, batch):
        self.loss("val_loss", batch)

    def test_step(self, batch):
        self.loss("test_loss", batch)

    def on_before_optimizer_step(self, optimizer):
        self.log("grad_2.0_norm_total", grad_norm(self, 2)["grad_2.0_norm_total"])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)


def data(batches):
    x = torch.randn(32 * batches, 8)
    y = x[:, :2].sum(1, True) + torch.randn(len(x), 1) / 4
    return torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), 32)


def fit(mishap=None, at=25, lr=0.05, epochs=4, checkpoint=None, **options):
    """The mishap comes in the step with that number, counted from 0 as Lightning logs them."""
    torch.manual_seed(0)
    model = Model(lr)
    model.mishap, model.at = lambda: mishap and mishap(model), at
    trainer = lightning.Trainer(
        logger=TensorBoardLogger("runs", name=""),
        callbacks=ModelCheckpoint("checkpoints", "last", enable_version_counter=False),
        max_epochs=epochs,
        log_every_n_steps=1,
        enable_progress_bar=False,
        **options,
    )
    trainer.fit(model, data(10), data(2), ckpt_path=checkpoint)
    return trainer


def finished():
    fit().test(dataloaders=data(2), ckpt_path="best")


def exception():
    fit(lambda model: fail())


def killed():
    fit(lambda model: kill())


def resumed():
    fit(checkpoint="checkpoints/last.ckpt")


def hangs():
    fit(lambda model: hang())


def hangs_at_start():
    fit(lambda model: hang(), at=0)


def nan():
    fit(lambda model: model.net[0].weight.data.fill_(torch.nan), epochs=6)


def mixed_precision():
    """On a CPU, `precision="16-mixed"` would give bfloat16, which never overflows."""
    scaler = torch.amp.GradScaler("cpu", growth_interval=10)
    fit(epochs=6, plugins=MixedPrecision("16-mixed", "cpu", scaler))


def sweep():
    for lr in (0.01, 0.05, 0.1):
        fit(lr=lr, epochs=2)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.optim.SGD([torch.zeros(1)])  # The first one imports a great deal.
    main(globals())
