"""A pruned run stays gone until a reset, and a dry run changes nothing."""

import pytest

from tests.support.api import batch
from tests.support.events import EPOCH, A, B, append, header, log, record, scalar, scalars, write
from tests.support.outputs import sink_of, sql_rows
from tests.support.stores import contents, span, three_ways, warnings


@pytest.fixture
def prune(run, store):
    def prune(name):
        assert "Deleted" in run("prune", "--db", store.database, "--run", name).stdout

    return prune


@pytest.fixture
def reset(run, store):
    def reset(*arguments):
        kind = store.sink.removeprefix("--sink=").partition(":")[0]
        assert run("reset", "--sink", kind, *arguments).status == 0

    return reset


@three_ways
def test_pruned_runs_stay_pruned_for_a_new_watcher_until_a_reset(store, once, prune, reset, logs):
    for name in ("kept", "gone", "live"):
        write(logs / name / A, log(1, 10))
    once()
    prune("gone")
    prune("live")
    append(logs / "live" / A, scalars(11, 15))
    write(logs / "live" / B, log(16, 17, writer=1))
    new = once("--state=new")
    assert [store.steps(name) for name in ("kept", "gone", "live")] == [span(1, 10), [], span(11, 17)]
    teller = store.api.tbwatch.logs("pruned_points_left_out") if store.api else []
    assert {line["level"] for line in teller + new.logs("pruned_points_left_out")} == {"info"}
    assert new.problems() == []

    reset("--state=new")
    once("--state=new")
    for view in ("scalars", "curves"):
        assert [store.steps(name, view) for name in ("gone", "live")] == [span(1, 10), span(1, 17)]


@three_ways
def test_what_a_reset_brings_back_takes_its_place_before_the_later_points(
    store, once, prune, reset, serve, logs
):
    write(logs / "run" / A, log(1, 10))
    once()
    prune("run")
    append(logs / "run" / A, scalars(6, 7, writer=1))
    once()
    assert store.steps() == [6, 7]
    reset()
    once()
    api = store.api or serve("--db", store.database)
    assert [point["step"] for point in api.series()] == [*span(1, 10), 6, 7]
    curve = [(point["step"], point["wall_time"] - EPOCH) for point in api.series(view="curves")]
    assert curve == [(1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (6, 10_006), (7, 10_007)]
    assert [(latest["step"], latest["hidden"]) for latest in api.listed("latest")] == [(7, 5)]


@three_ways
def test_pruned_runs_stay_pruned_through_a_refill_even_after_an_earlier_reset(
    store, once, prune, reset, logs
):
    for name in ("run", "gone"):
        write(logs / name / A, log(1, 10))
    once()
    reset()
    once()
    prune("gone")
    backup = store.back_up()
    append(logs / "run" / A, scalars(11, 20))
    once()
    store.restore(backup)
    assert warnings(once()) == ["store_went_back"]
    assert (store.steps(), store.steps("gone")) == (span(1, 20), [])
    reset()
    once()
    assert store.steps("gone") == span(1, 10)


@three_ways
def test_a_run_that_is_pruned_twice_stays_pruned(store, once, prune, logs):
    write(logs / "run" / A, log(1, 5))
    write(logs / "run" / B, log(6, 7, writer=1))
    once()
    prune("run")
    append(logs / "run" / B, scalars(8, 9, writer=1))
    once()
    prune("run")
    append(logs / "run" / B, scalars(10, 10, writer=1))
    once("--state=new")
    assert store.steps() == [10]


@pytest.mark.parametrize(
    ("store", "state"),
    [("sqlite", ".tbwatch"), ("postgresql", "new"), ("server on sqlite", "new")],
    indirect=["store"],
)
def test_a_new_training_in_place_of_a_pruned_file_is_stored(store, once, prune, logs, state):
    lengths = {"shorter": 4, "as long": 10, "longer": 15}
    for name in lengths:
        write(logs / name / A, log(1, 10))
    once()
    prune("*")
    for name, length in lengths.items():
        write(logs / name / A, log(1, length, writer=1))
    once(f"--state={state}")
    assert {name: store.steps(name) for name in lengths} == {n: span(1, last) for n, last in lengths.items()}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (float, float),
        (lambda step: EPOCH + 9000 + step, lambda step: EPOCH + step),
        (lambda step: 1e18, float),
    ],
    ids=["simulated time", "an older training", "absurd times"],
)
def test_another_training_with_shifted_records_and_no_later_time_is_stored(run, database, logs, old, new):
    def training(writer, clock):
        points = (scalar(step, writer=writer, wall_time=clock(step)) for step in span(1, 100))
        return header(writer) + record(file_version="x" * (1 + writer)) + b"".join(points)

    write(logs / "run" / A, training(0, old))
    run("--once", sink_of(database), logs)
    run("prune", "--db", database, "--run=run")
    write(logs / "run" / A, training(1, new))
    assert run("--once", "--settle=10ms", sink_of(database), logs).problems() == ["file_replaced"]
    assert sorted(row["step"] for row in sql_rows(database)) == span(1, 100)


def test_a_client_that_is_no_watcher_brings_a_pruned_run_back(serve, run, database):
    api = serve("--db", database)
    api.ingest(batch([1, 2, 3]))
    run("prune", "--db", database, "--run=run")
    assert api.listed("runs") == []
    api.ingest(batch([1, 2, 3]))
    assert [point["step"] for point in api.series(view="curves")] == [1, 2, 3]


def test_a_dry_run_changes_nothing(run, database, logs, tmp_path):
    if not database.startswith("postgresql://"):
        (tmp_path / "alone").mkdir()
        database = str(tmp_path / "alone" / "store.db")
    write(logs / "run" / A, log(1, 5))
    run("--once", sink_of(database), logs)
    before = contents(database)
    dry = run("prune", "--db", database, "--run=*", "--dry-run")
    assert (dry.status, "with 5 points" in dry.stdout) == (0, True), dry.stderr
    assert contents(database) == before
