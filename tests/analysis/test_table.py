import math
import re
import statistics

import pytest

from tbwatch.analysis import table
from tbwatch.analysis.table import Column, Columns, Figures, Filter, Row, TableError
from tbwatch.verdict import Incident, Kind, RunState

NAN = math.nan


def row(run="r", hparams=None, state="finished", labels=None, kinds=(), **lasts):
    figures = {tag: Figures(last, last / 2, last * 2) for tag, last in lasts.items()}
    incidents = [Incident(Kind(kind), "loss", 1, "", None) for kind in kinds]
    return Row("s", run, labels or {}, RunState(state), "", 9, 1.0, incidents, hparams or {}, figures)


def names(rows):
    return " ".join(each.run for each in rows)


def test_keys_that_differ_come_by_how_much_they_tell():
    same = {"one": 1, "amp": True, "nan": NAN}
    rows = [
        row(hparams=same | {"output_dir": "a", "lr": 0.1, "model/name": "x", "extra": None}),
        row(
            hparams={
                "one": 1.0,
                "amp": 1.0,
                "nan": float("nan"),
                "model/name": "y",
                "lr": 0.2,
                "output_dir": "b",
            }
        ),
    ]
    assert table.differing_keys(rows) == ["lr", "model/name", "extra", "output_dir"]
    assert table.default_keys(rows) == ["lr", "model/name", "extra"]


@pytest.mark.parametrize(
    ("end", "tags"),
    [
        (
            "min",
            "val_loss,Loss/train,eval/wer,top1_error,reward_loss,hparam/val_loss,best_val_loss,val/ppl,RMSE",
        ),
        (
            "max",
            "val/top_5_accuracy,metrics/mAP50(B),eval/f1,val_mIoU,rollout/ep_rew_mean,acc_norm,eval/rougeL",
        ),
        (None, "epoch,hp_metric,lr-SGD,loss_scale,Loss/learning_rate,reward_std,grad_norm,eval/runtime"),
    ],
)
def test_the_best_end_goes_by_the_name(end, tags):
    assert {tag: table.best_end(tag) for tag in tags.split(",")} == dict.fromkeys(tags.split(","), end)


@pytest.mark.parametrize(
    ("tags", "shown"),
    [
        ("hp_metric lr-SGD train_loss epoch val_loss test_loss", "val_loss train_loss"),
        (
            "train/loss train/train_loss eval/runtime eval/loss eval/accuracy",
            "eval/loss eval/accuracy train/loss",
        ),
        ("hparam/val_loss val/loss val/base_loss", "val/loss"),
        ("Loss/surrogate reward_max reward_mean Perf/total_fps", "reward_mean Loss/surrogate"),
        ("hp_metric epoch energy lr", "energy"),
        ("hp_metric epoch", ""),
    ],
)
def test_default_tags(tags, shown):
    assert table.default_tags(dict.fromkeys(tags.split(), 2)) == shown.split()


def test_a_tag_of_few_runs_does_not_lead():
    assert table.default_tags({"test_loss": 1, "train_loss": 9}) == ["train_loss", "test_loss"]


def test_every_column_has_a_spelling_that_finds_it_though_names_clash():
    clashing = ["step", "lr", "loss", "min(lr)", "a b"]
    one = row(
        hparams=dict.fromkeys(clashing), labels=dict.fromkeys(clashing, ""), **dict.fromkeys(clashing, 1.0)
    )
    columns = Columns([one])
    every = [Column(kind, name) for kind in ("hparam", "label", "last", "min", "max") for name in clashing]
    assert [columns.find(columns.spell(column)) for column in every] == every
    assert [columns.find(text).kind for text in ("step", "lr", "loss", "best(loss)")] == [
        "fixed",
        "hparam",
        "last",
        "min",
    ]
    assert (columns.find("lr", tags=True).kind, columns.find("loss", tags=False).kind) == ("last", "hparam")


ROWS = [
    row(
        "a[1]",
        {"lr": 0.001, "opt": "SGD", "amp": True, "loss": "mse", "seed": 2**60 + 1},
        loss=0.05,
        acc=0.8999999761581421,
    ),
    row(
        "b",
        {"lr": 0.1, "opt": "adam w", "amp": 0.0, "net/depth": 4, "batch_size": 1},
        "failed",
        {"team": "nlp"},
        loss=NAN,
    ),
    row(
        "lr=1_wd=0", {"lr": "auto", "amp": 1.0, "opt": None, "seed": 2**60}, **{"loss": 3.0, "Val loss": 1.0}
    ),
]


@pytest.mark.parametrize(
    ("text", "passing"),
    list({
        "": "a b l", "lr<0.01": "a", "lr <= 1e-1": "a b", "lr>0.001 lr>=0.1": "b", "lr!=0.1": "a l",
        "lr=auto": "l", "opt=sgd": "a", "opt==sgd,null": "a l", "opt='adam w'": "b", "opt=ada*": "b",
        "amp=true": "a l", "amp=False": "b", "state=failed": "b", "state!=failed,running": "a l",
        "loss<0.1": "a", "loss=nan": "b", "loss=mse": "a", "max(loss)>5": "l", "acc>=0.9": "a",
        "acc<0.9": "", "team=nlp": "b", "net/depth=4.0": "b", "wd min(Val loss)<1": "l",
        '"Val loss">0': "l", "A[1": "a", "l*wd": "l", "lr=1_wd=0": "l", "wd=0": "l", '"lr=1"': "l",
        f"seed={2**60 + 1}": "a", "step=9 incidents=0 run=b": "b",
    }.items()),
)  # fmt: skip
def test_filters(text, passing):
    kept = Filter(text, Columns(ROWS), [each.run for each in ROWS]).apply(ROWS)
    assert [each.run[0] for each in kept] == passing.split()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("los<1", "No run has the column 'los'. Did you mean 'loss'"),
        ("depth=4", "Did you mean 'net/depth'?"),
        ("min(lr)<1", "No run has the tag 'lr'. There are: Val loss, acc, loss."),
        ("bs=1", "Did you mean 'batch_size'?"),
        ("lr<fast", "needs a number"),
        ("acc=high", "needs a number"),
        ("lr<", "half a comparison"),
        ("<1", "half a comparison"),
        ("state=faild", "Did you mean 'failed'?"),
        ("x" * 2001, "over 2,000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_filter_says_what_is_wrong(text, said):
    with pytest.raises(TableError, match=re.escape(said)):
        Filter(text, Columns(ROWS))


def test_mixed_values_sort_with_the_missing_last_either_way():
    values = {"a": "v10", "b": None, "c": 10, "d": NAN, "e": "v9", "f": 9.5, "g": True}
    rows = [row(run, {"k": value}) for run, value in values.items()]
    assert names(table.sorted_rows(rows, Column("hparam", "k"))) == "g f c e a d b"
    assert names(table.sorted_rows(rows, Column("hparam", "k"), descending=True)) == "c f g a e d b"
    ordered = "lr=1e-4_s=1 lr=0.001_s=0 lr=0.001_s=1 lr=0.01_s=0 v9 v10"
    assert names(table.by_name(map(row, ordered.split()[::-1]))) == ordered


def test_the_best_comes_first_and_no_broken_run_wins():
    rows = [row("zero", kinds=["nonfinite"], loss=0.0), row("inf", loss=-math.inf, acc=math.inf)]
    rows += [row("fair", loss=2.0, acc=0.5), row("good", loss=0.0, acc=0.75)]
    assert names(table.sorted_rows(rows, Column("last", "loss"))) == "good fair zero inf"
    assert names(table.sorted_rows(rows, Column("min", "acc"))) == "good fair inf zero"


def test_a_group_counts_its_lost_seeds_and_does_not_win_by_the_others():
    rows = [row("a", {"lr": 1}, loss=0.1), row("b", {"lr": 1.0}, kinds=["nonfinite"], loss=NAN)]
    rows += [row("c", {"lr": 0.5}, loss=value) for value in (1.0, 2.0, 7.0)] + [
        row("d", {"lr": 0.5}),
        row("e"),
    ]
    groups, loss = table.grouped(rows, [Column("hparam", "lr")]), Column("last", "loss")
    assert [(*each.values, len(each.rows), each.diverged) for each in groups] == [
        (0.5, 4, 0),
        (1, 2, 1),
        (None, 1, 0),
    ]
    assert groups[0].summary(loss) == pytest.approx((10 / 3, statistics.stdev([1, 2, 7]), 3, 0))
    assert groups[1].summary(loss) == pytest.approx((0.1, NAN, 2, 1), nan_ok=True)
    assert table.sorted_groups(groups[::-1], loss) == groups
