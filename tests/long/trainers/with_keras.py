"""Keras's `fit` with its TensorBoard callback: twelve epochs, logged as steps 0 to 11."""

import time

import keras
import numpy as np
import tensorflow as tf
from script import PACE, fail, hang, kill, main
from tensorboard.plugins.hparams import api as hp


class Mishap(keras.callbacks.Callback):
    def __init__(self, what, at):
        self.what, self.at = what, at

    def on_epoch_begin(self, epoch, logs=None):
        time.sleep(2 * PACE)
        if self.what and epoch == self.at:
            self.what(self.model)


class Model(keras.Sequential):
    """It adds the norm of an epoch's last gradient to the logs."""

    def train_step(self, data):
        with tf.GradientTape() as tape:
            loss = self.compute_loss(y=data[1], y_pred=self(data[0]))
            scaled = self.optimizer.scale_loss(loss)
        scale, gradients = scaled / loss, tape.gradient(scaled, self.trainable_weights)
        self.optimizer.apply(gradients, self.trainable_weights)
        self.metrics[0].update_state(loss)
        return {"loss": self.metrics[0].result(), "grad_norm": tf.linalg.global_norm(gradients) / scale}


def fit(mishap=None, at=7, run="mlp", lr=0.05, epochs=12, batches=4, kind=keras.Sequential, callbacks=()):
    keras.utils.set_random_seed(0)
    x = np.random.randn(64 * (batches + 1), 8).astype("float32")
    y = x[:, :2].sum(1) + np.random.randn(len(x)).astype("float32") / 4
    model = kind([keras.Input([8]), keras.layers.Dense(16, "relu"), keras.layers.Dense(1)])
    optimizer = keras.optimizers.SGD(lr)
    if kind is Model:  # Its first two steps overflow.
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer, 2.0**17)
    model.compile(optimizer, "mse")
    callbacks = [
        keras.callbacks.BackupAndRestore("checkpoints"),
        keras.callbacks.TensorBoard(f"runs/{run}", write_graph=False),
        Mishap(mishap, at),
        *callbacks,
    ]
    model.fit(x[64:], y[64:, None], 64, epochs, 0, callbacks, validation_data=(x[:64], y[:64, None]))


def finished():
    fit()


def exception():
    fit(lambda model: fail())


def killed():
    fit(lambda model: kill())


def resumed():
    fit()


def hangs():
    fit(lambda model: hang())


def hangs_at_start():
    fit(lambda model: hang(), at=0)


def nan():
    fit(lambda model: model.weights[-1].assign([np.nan]), epochs=20)


def mixed_precision():
    keras.mixed_precision.set_global_policy("mixed_float16")
    fit(kind=Model, batches=1)


def sweep():
    for trial, lr in enumerate((0.01, 0.05)):
        run = f"trial{trial}"
        fit(run=run, lr=lr, epochs=6, callbacks=[hp.KerasCallback(f"runs/{run}", {"lr": lr})])


if __name__ == "__main__":
    main(globals())
