"""The views `runs`, `incidents` and `hparams`, and the parts of them that `catalog` reads too."""

from tbwatch.analysis.curves import DATES
from tbwatch.analysis.informed import GONE
from tbwatch.database.schema import Dialect

# Each series with its latest point, which is its last in the inbox if it has any there.
LATEST = """(
    SELECT series.id, run_id, tag, hidden, revision + coalesce(inbox.nth, 0) AS revision,
        coalesce(inbox.file, latest_file) AS file, coalesce(inbox.step, latest_step) AS step,
        CASE WHEN inbox.id IS NULL THEN latest_wall_time ELSE inbox.wall_time END AS wall_time,
        CASE WHEN inbox.id IS NULL THEN latest_value ELSE inbox.value END AS value
    FROM tbwatch_series AS series
    LEFT JOIN tbwatch_waiting AS waiting ON waiting.series_id = series.id
    LEFT JOIN tbwatch_inbox AS inbox ON inbox.id = waiting.newest
) AS latest"""
# A pruned run has a row with no labels while verdicts or hyperparameters wait in it for its return.
# A folder is part of its parent for as long as that is there.
_PARENT = """
    SELECT parents.id FROM tbwatch_folders AS folders CROSS JOIN tbwatch_runs AS parents
    WHERE folder = {0}.name AND parents.id = folders.run_id AND parents.source = {0}.source
    AND parents.labels_id IS NOT NULL"""
IS_LISTED = f"runs.labels_id IS NOT NULL AND NOT EXISTS ({_PARENT.format('runs')})"
# Each with the one of `runs` that it is shown under.
INCIDENTS = f"""tbwatch_incidents
JOIN tbwatch_runs AS own ON own.id = run_id AND own.labels_id IS NOT NULL
JOIN tbwatch_runs AS runs ON runs.id = coalesce(({_PARENT.format("own")} LIMIT 1), own.id)"""
# What tells each view from a user's own of the same name.
TABLES = {"runs": "tbwatch_shown", "incidents": "tbwatch_incidents", "hparams": "tbwatch_hparams"}

# `analysis.latest.run_step` for plain SQL clients, of a live run: see `steps`.
# Files with a date go by that, and the last of them and the last with none go by name. Window functions would
# be shorter, but SQLite 3.26, as on RHEL 8, gets them wrong here.
_BY_NAME = "sort_key DESC, name DESC"
WRITTEN = f"max(CASE WHEN wall_time BETWEEN {DATES[0]} AND {DATES[1]} THEN wall_time END)"
_LAST = f"""(
    SELECT number FROM {LATEST} JOIN tbwatch_files AS files ON files.run_id = latest.run_id AND number = file
    WHERE latest.run_id = runs.id AND step != 0 AND NOT EXISTS (
        SELECT 1 FROM tbwatch_files AS later
        WHERE later.run_id = runs.id AND later.name = files.name AND later.generation > files.generation
        AND EXISTS (SELECT 1 FROM {LATEST} WHERE run_id = runs.id AND file = later.number AND step != 0)
    ) GROUP BY number, name, sort_key HAVING {WRITTEN} {{}} ORDER BY {WRITTEN} DESC, {_BY_NAME} LIMIT 1
)"""
_NEWEST_FILE = f"""
SELECT number FROM tbwatch_files
WHERE run_id = runs.id AND number IN ({_LAST.format("IS NOT NULL")}, {_LAST.format("IS NULL")})
ORDER BY {_BY_NAME} LIMIT 1"""
_STEP = f"""
SELECT vote FROM (
    SELECT CASE WHEN latest.file = newest.number THEN step ELSE (
        SELECT last_step FROM tbwatch_stretches
        WHERE series_id = latest.id AND file = newest.number AND last_step != 0 ORDER BY stretch DESC LIMIT 1
    ) END AS vote
    FROM ({_NEWEST_FILE}) AS newest CROSS JOIN {LATEST} WHERE latest.run_id = runs.id
) AS votes WHERE vote != 0 GROUP BY vote ORDER BY count(*) DESC, vote DESC LIMIT 1"""


def judged_runs(sql: Dialect) -> str:
    """`runs`, each with its `verdicts`, if any. This goes by the clock, so no process has to be running."""
    return f"""tbwatch_runs AS runs
LEFT JOIN tbwatch_shown AS shown ON shown.run_id = runs.id
LEFT JOIN tbwatch_reporters AS chosen ON chosen.watcher = shown.watcher
LEFT JOIN tbwatch_verdicts AS verdicts ON verdicts.run_id = runs.id
    AND verdicts.watcher = CASE WHEN chosen.valid_until < {sql.now} THEN shown.heir ELSE shown.watcher END
LEFT JOIN tbwatch_reporters AS reporters ON reporters.watcher = verdicts.watcher"""


def state_and_reason(sql: Dialect) -> str:
    is_gone = f"verdicts.state = 'running' AND reporters.valid_until < {sql.now}"
    return f"""CASE WHEN {is_gone} THEN 'silent' ELSE verdicts.state END AS state,
    CASE WHEN {is_gone} THEN '{GONE}' ELSE verdicts.reason END AS reason"""


def views(sql: Dialect) -> dict[str, str]:
    return {
        "runs": f"""
SELECT runs.source AS source, runs.name AS run, {state_and_reason(sql)},
    coalesce(
        kept_step, ({sql.seldom.format(_STEP)}),
        (SELECT 0 FROM tbwatch_series WHERE run_id = runs.id LIMIT 1), verdicts.step
    ) AS step,
    runs.last_write AS last_write, verdicts.host AS host, {sql.shown_labels} AS labels
FROM {judged_runs(sql)}
JOIN tbwatch_labels AS labels ON labels.id = runs.labels_id WHERE {IS_LISTED}""",
        "incidents": f"""
SELECT runs.source AS source, runs.name AS run, kind, tag, step, message, wall_time
FROM {INCIDENTS}""",
        "hparams": f"""
SELECT runs.source AS source, runs.name AS run, pairs.key AS key, {sql.hparams}
FROM tbwatch_runs AS runs {sql.join} tbwatch_hparams AS stored ON stored.run_id = runs.id
CROSS JOIN {sql.pairs} WHERE {IS_LISTED}""",
    }
