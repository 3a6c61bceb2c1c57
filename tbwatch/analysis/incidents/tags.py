"""What a tag is, by its name and its folder's."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from tbwatch.selection import Globs


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_EVALUATION = _set(
    "val valid validation validate validating eval evaluation evaluate test testing dev holdout"
    " valloss validloss evalloss testloss"
)
_TRAINING = _set("train training trainer learn trainloss")
_LOSS = re.compile(r"\w*loss|loss(es|[dg])|nll|xent|\w*crossentropy")
# With no other word than these, a loss is the whole loss and not one of its terms.
_PLAIN = _EVALUATION | _TRAINING | _set(
    "loss losses total all overall epoch step batch iter iteration avg average mean running smoothed"
    " lm stats metrics scalars summary charts data per ray tune"
)  # fmt: skip
_NEVER_LOSS = _set(
    "best lowest min max std stddev var variance diff delta gap time timer timers timing seconds ms"
    " hparam hparams packet stop profit win"
)
# `loss_scale` is no loss, and `scale_loss` is one.
_NOT_LAST = _set(
    "scale scaler scaling weight weights coef coeff coefficient factor multiplier lambda alpha beta gamma"
    " lr rate ratio frac fraction clipfrac count num nan inf spike spikes patience temperature norm grad"
    " acc accuracy precision recall auc iou ppl perplexity approx sps fps"
)
# They may rise in a healthy run.
_SIDE_TERMS = _set(
    "z zloss aux auxiliary kl kld reg regularization regularizer regularisation penalty decay wd balance"
    " balancing router moe commit commitment vq codebook quant sparsity diversity consistency unsup"
    " unsupervised unlabeled pseudo domain entropy ent sum cum cumulative accumulated"
)
_GAN = _set("gan dcgan wgan cyclegan stylegan vqgan discriminator errd errg wasserstein")
_GAN_LOSS = _set("g d gen dis disc discrim generator adv adversarial fake gloss dloss lossg lossd")
_RL = _set("reward rewards rew episode episodes episodic return returns rollout ppo dqn ddpg sac rllib grpo")
_RL_LOSS = _set("policy actor critic value vf q qf td surrogate pg")
_RL_FOLDER = _set("ppo dqn ddpg sac grpo")
_PREFERENCE = _set("chosen rejected margins accuracies")  # DPO logs rewards, and its loss should fall.
_NUMBER = re.compile(r"\d+")


class Role(Enum):
    NONE = auto()
    TRAINING = auto()  # A training loss.
    EVALUATION = auto()  # An evaluation loss.
    NORM = auto()  # Of the gradient.
    LEARNING_RATE = auto()


class Meaning(NamedTuple):
    role: Role = Role.NONE
    term: str = ""  # Such as "box" in `train/box_loss`. Empty for a whole loss.
    may_rise: bool = False
    shows: str = ""  # "gan" or "rl", if only such a run has this tag.


NOTHING = Meaning()


def is_evaluation(name: str) -> bool:
    """For a tag or a folder's name."""
    return not _EVALUATION.isdisjoint(words_of(name))


@lru_cache(maxsize=4096)
def meaning_of(tag: str, folder: "Folder", loss_tags: tuple[str, ...]) -> Meaning:
    is_named = bool(loss_tags) and Globs(loss_tags).matches(tag)
    # A model's layers may have more tags than the cache has room for, but they differ only in numbers.
    return _meaning_of(_NUMBER.sub("0", tag), folder, is_named, bool(loss_tags))


@lru_cache(maxsize=1024)
def _meaning_of(tag: str, folder: "Folder", is_named: bool, has_names: bool) -> Meaning:
    words = words_of(tag)
    if words and folder.words[: len(words)] == tuple(words):
        words = list(folder.words)
    have = set(words)
    is_loss = _is_loss(words)
    shows = _shows(have, is_loss) or (folder.shows if is_loss else "")
    evaluates = folder.is_evaluation and _TRAINING.isdisjoint(have)
    if is_named:
        return Meaning(Role.EVALUATION if evaluates else Role.TRAINING, shows=shows)
    if is_loss:
        role = Role.EVALUATION if evaluates or have & _EVALUATION else Role.TRAINING
        if role is Role.EVALUATION or not has_names:
            term = " ".join(word for word in words if word not in _PLAIN)
            return Meaning(role, term, bool(have & _SIDE_TERMS), shows)
    elif have & {"gnorm", "gradnorm"} or (
        "norm" in have and have & {"grad", "grads", "gradient", "gradients"}
    ):
        if not have & {"max", "clip", "threshold"}:  # A limit is infinite when it is off.
            return Meaning(Role.NORM, shows=shows)
    elif "lr" in have or {"learning", "rate"} <= have:
        return Meaning(Role.LEARNING_RATE, shows=shows)
    return Meaning(shows=shows) if shows else NOTHING


class Folder(NamedTuple):
    """What a run's name says of its tags."""

    is_evaluation: bool
    words: tuple[str, ...]  # `add_scalars` has the whole tag there: `loss` is in `loss_val` or `loss_G`.
    shows: str

    @classmethod
    def of(cls, run: str) -> "Folder":
        *_, parent, name = ["", *run.split("/")]
        words = words_of(name)
        # People call a training `lr_test` or `val_split_0.2`, so one such word is not enough.
        is_plain = set(words) <= _PLAIN and not name[-1:].isdigit()
        evaluates = (
            (is_evaluation(name) and is_plain)
            or words[-1:] in (["val"], ["valid"], ["validation"], ["eval"])
            or (len(words) == 2 and words[0] == "eval")
            or parent in ("training_eval", "inference_eval")  # T5X has a folder for each task there.
        )
        shows = "gan" if _GAN & set(words) else "rl" if _RL_FOLDER & set(words) else ""
        return cls(evaluates, tuple(words), shows)


def words_of(name: str) -> list[str]:
    name = re.sub(r"(?i)\d[dg](?![a-z])|(?<![a-z])d\d", " ", name)  # `loss_3d` is no discriminator's.
    text = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
    return re.sub(r"\bcross ent(ropy)?\b", "xent", text).split()


def _is_loss(words: list[str]) -> bool:
    places = [place for place, word in enumerate(words) if _LOSS.fullmatch(word)]
    return bool(places) and _NEVER_LOSS.isdisjoint(words) and _NOT_LAST.isdisjoint(words[places[-1] :])


def _shows(words: set[str], is_loss: bool) -> str:
    if (words & _RL and not words & _PREFERENCE) or (is_loss and words & _RL_LOSS):
        return "rl"
    return "gan" if words & _GAN or ((is_loss or "err" in words) and words & _GAN_LOSS) else ""
