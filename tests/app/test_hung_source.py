"""A source whose reads never return, as on a hung NFS mount."""

import threading

from structlog.testing import capture_logs

from tbwatch.app.daemon import watch
from tbwatch.app.threads import Threads
from tbwatch.app.watcher import Watcher
from tbwatch.common.background import in_background
from tbwatch.config.load import load_settings
from tbwatch.scan.source import Source
from tests.support.events import A, append, log, scalar, write
from tests.support.outputs import jsonl_rows
from tests.support.process import TIMEOUT, wait_until


def test_a_hung_source_holds_up_no_other_and_shows_in_the_status_until_it_answers(tmp_path, monkeypatch):
    def steps():
        rows = jsonl_rows(out) if out.exists() and out.read_bytes().endswith(b"\n") else []
        return [row["step"] for row in rows]

    monkeypatch.setattr("tbwatch.telemetry.systemd._HUNG_AFTER", 0.2)
    write(tmp_path / "hung" / A, log(1, 2))
    write(tmp_path / "sound" / A, log(3, 4))
    out, logdirs = tmp_path / "out.jsonl", [str(tmp_path / name) for name in ("hung", "sound")]
    flags = {"logdir": logdirs, "sink": [f"jsonl:{out}"], "state": str(tmp_path / "state"), "listen": "off"}
    settings, answers = load_settings(flags, {}), threading.Event()
    hung, sound = map(Source, settings.sources)
    open_file = hung.storage.open
    hung.storage.open = lambda path: answers.wait() and open_file(path)
    with capture_logs() as lines:
        watcher = Watcher(settings, Threads(), sources=[hung, sound])
        result = in_background(watch, watcher)
        try:
            wait_until(lambda: [source.is_hung for source in watcher.status().sources] == [True, False])
            append(tmp_path / "sound" / A, scalar(5))
            wait_until(lambda: steps() == [3, 4, 5])
            wait_until(
                lambda: any(line["event"] == "hung" and logdirs[0] in line["message"] for line in lines)
            )
            assert f"A reader of {logdirs[0]}" in watcher.status().hung
        finally:
            answers.set()
            watcher.threads.interrupt()
        assert (result.result(TIMEOUT).exit, steps()) == (0, [3, 4, 5, 1, 2])
