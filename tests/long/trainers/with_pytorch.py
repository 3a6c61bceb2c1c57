"""A plain training loop, with PyTorch's writer or tensorboardX's."""

import os
import time

import tensorboardX
import torch
from script import PACE, fail, hang, kill, main
from torch.utils.tensorboard import SummaryWriter

RUN = "runs/mlp"


class Training:
    def __init__(self, lr=0.05, scale=None):
        torch.manual_seed(0)
        self.net = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1))
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr)
        self.scaler = torch.amp.GradScaler("cpu", scale or 1, growth_interval=10, enabled=bool(scale))

    def loss(self):
        x = torch.randn(64, 8)
        with torch.autocast("cpu", torch.float16, enabled=self.scaler.is_enabled()):
            return torch.nn.functional.mse_loss(self.net(x), x[:, :2].sum(1, True) + torch.randn(64, 1) / 4)

    def steps(self, first=1, last=40):
        for step in range(first, last + 1):
            self.optimizer.zero_grad()
            self.scaler.scale(loss := self.loss()).backward()
            self.scaler.unscale_(self.optimizer)
            self.norm = torch.nn.utils.get_total_norm([each.grad for each in self.net.parameters()]).item()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            time.sleep(PACE)
            yield step, loss.item()

    def log(self, writer, first=1, last=40):
        for step, loss in self.steps(first, last):
            writer.add_scalar("train/loss", loss, step)
        return loss


def finished():
    with SummaryWriter(RUN) as writer:
        Training().log(writer)


def exception():
    Training().log(SummaryWriter(RUN), last=25)
    fail()


def killed():
    training = Training()
    training.log(writer := SummaryWriter(RUN), last=20)
    torch.save(training.net.state_dict(), "checkpoint.pt")
    training.log(writer, 21, 25)
    time.sleep(PACE)
    kill()


def resumed(last=40):
    training = Training()
    training.net.load_state_dict(torch.load("checkpoint.pt"))
    with SummaryWriter(RUN, purge_step=21) as writer:
        training.log(writer, 21, last)


def resumed_in_vain():
    resumed(last=25)
    time.sleep(1)
    fail()


def hangs():
    Training().log(SummaryWriter(RUN), last=25)
    hang()


def hangs_at_start():
    with SummaryWriter(RUN):
        hang()


def nan(kind=SummaryWriter):
    with kind(RUN) as writer:
        (training := Training()).log(writer, last=24)
        training.net[0].weight.data[0, 0] = torch.nan
        training.log(writer, 25, 60)


def mixed_precision():
    """From the default scale, the first steps overflow. So does one whenever the scale has grown too far."""
    with SummaryWriter(RUN) as writer:
        for step, loss in (training := Training(scale=2.0**16)).steps(last=80):
            writer.add_scalar("train/loss", loss, step)
            writer.add_scalar("train/grad_norm", training.norm, step)
            writer.add_scalar("train/loss_scale", training.scaler.get_scale(), step)


def add_scalars(kind=SummaryWriter):
    with kind(RUN) as writer:
        for step, loss in (training := Training()).steps():
            writer.add_scalars("loss", {"train": loss}, step)
            if step % 10 == 0:
                writer.add_scalars("loss", {"val": training.loss().item()}, step)


def add_scalars_in_turns():
    """`accuracy` begins after all that `loss` has so far, and at a lower step, as a next trial would."""
    with SummaryWriter(RUN) as writer:
        training = Training()
        for epoch in range(2):
            for step, loss in training.steps(20 * epoch + 1, 20 * epoch + 20):
                writer.add_scalars("loss", {"total": loss}, step)
            for batch in range(10 * epoch, 10 * epoch + 10):
                writer.add_scalars("accuracy", {"top1": 0.5, "top5": 0.7}, batch)
                time.sleep(4 * PACE)


def add_hparams(kind=SummaryWriter, run=RUN, lr=0.05, last=40):
    with kind(run) as writer:
        writer.add_hparams({"lr": lr}, {"hparam/loss": Training(lr).log(writer, last=last)})


def validation_folder():
    with SummaryWriter(f"{RUN}/train") as train, SummaryWriter(f"{RUN}/val") as validation:
        for step, loss in (training := Training()).steps():
            train.add_scalar("loss", loss, step)
            if step % 10 == 0:
                validation.add_scalar("loss", training.loss().item(), step // 10)


def sweep():
    for name, lr in {"small": 0.01, "medium": 0.05, "large": 0.1}.items():
        add_hparams(run=f"runs/{name}", lr=lr, last=20)


def two_ranks():
    """Under torchrun. Both write to one folder."""
    torch.distributed.init_process_group("gloo")
    training = Training()
    training.net = torch.nn.parallel.DistributedDataParallel(training.net)
    with SummaryWriter(RUN) as writer:
        training.log(writer)
    torch.distributed.destroy_process_group()


def one_rank_dies():
    """Under torchrun. Each has a folder."""
    torch.distributed.init_process_group("gloo")
    training, rank = Training(), int(os.environ["RANK"])
    training.net = torch.nn.parallel.DistributedDataParallel(training.net)
    training.log(SummaryWriter(f"{RUN}/rank{rank}"), last=25 if rank else 40)
    fail()


def every_18_minutes():
    with SummaryWriter(RUN) as writer:
        for step, loss in Training().steps(last=3):
            time.sleep(18 * 60 * (step > 1))
            writer.add_scalar("train/loss", loss, step)


def x_add_scalars():
    add_scalars(tensorboardX.SummaryWriter)


def x_add_hparams():
    add_hparams(tensorboardX.SummaryWriter)


def x_nan():
    nan(tensorboardX.SummaryWriter)


def x_killed():
    """Before its first flush."""
    Training().log(tensorboardX.SummaryWriter(RUN), last=25)
    kill()


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.optim.SGD([torch.zeros(1)])  # The first one imports a great deal.
    main(globals())
