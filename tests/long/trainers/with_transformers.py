"""Transformers' Trainer on a tiny GPT-2: 40 steps, of which it logs every other."""

import os
import time

import torch
from script import PACE, fail, hang, kill, main
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


class Mishap(TrainerCallback):
    def __init__(self, what, after):
        self.what, self.after = what, after

    def on_step_begin(self, args, state, control, model, **keywords):
        time.sleep(PACE)
        if self.what and state.global_step == self.after:
            self.what(model)


def data(count):
    rows = (torch.randint(32, (count, 1)) + torch.arange(8)) % 32
    return [{"input_ids": row, "labels": row} for row in rows]


def train(mishap=None, after=24, run="gpt", checkpoint=None, scaler=None, **options):
    torch.manual_seed(0)
    os.environ["TENSORBOARD_LOGGING_DIR"] = f"runs/{run}"
    config = GPT2Config(
        vocab_size=32, n_positions=8, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    arguments = TrainingArguments(
        "checkpoints",
        report_to="tensorboard",
        use_cpu=True,
        disable_tqdm=True,
        logging_steps=2,
        eval_strategy="steps",
        eval_steps=20,
        save_steps=20,
        **{"max_steps": 40, "learning_rate": 0.01, **options},
    )
    trainer = Trainer(GPT2LMHeadModel(config), arguments, train_dataset=data(320), eval_dataset=data(16))
    trainer.add_callback(Mishap(mishap, after))
    if scaler:
        trainer.accelerator.scaler, trainer.accelerator.native_amp = scaler, True
        trainer.accelerator.state._mixed_precision = "fp16"
    trainer.train(checkpoint)
    return trainer


def finished():
    train().evaluate()


def exception():
    train(lambda model: fail())


def killed():
    train(lambda model: kill())


def resumed():
    train(checkpoint=True)


def hangs():
    train(lambda model: hang())


def hangs_at_start():
    train(lambda model: hang(), after=0)


def nan():
    train(lambda model: model.transformer.ln_f.weight.data.fill_(torch.nan), max_steps=60)


def mixed_precision():
    train(bf16=True)


def loss_scaling():
    """`fp16=True` needs a GPU, so this gives the Trainer the scaler that it would have there."""
    train(scaler=torch.amp.GradScaler("cpu", 2.0**22, growth_interval=5))


def sweep():
    for trial, lr in enumerate((0.003, 0.01)):
        train(run=f"trial{trial}", learning_rate=lr, max_steps=20)


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(globals())
