"""The units under a real systemd, set up by the commands of docs/guides/systemd.md."""

import json
import math
import os
import re
import subprocess
import time
from contextlib import closing

import pytest

from tests.support.events import EPOCH, A, append, flipped, log, scalar, scalars, write
from tests.support.image import shared_image
from tests.support.machine import Machine, own_cgroup
from tests.support.outputs import DOCS, jsonl_rows
from tests.support.process import wait_until
from tests.support.tiers import need

pytestmark = pytest.mark.deploy

PAGE = (DOCS / "guides/systemd.md").read_text()
CONFIG = "/etc/tbwatch/tbwatch.toml"
RUN = f"/srv/runs/a/{A}"
STEPS = """
import sqlite3, sys
try:
    db = sqlite3.connect(f"file:{sys.argv[1]}?mode=ro", uri=True)
    print([step for (step,) in db.execute("SELECT step FROM scalars ORDER BY step")])
except sqlite3.OperationalError:  # Not made yet.
    print([])
"""
GET = """
import sys, urllib3
headers = {"Authorization": f"Bearer {sys.argv[2]}"} if sys.argv[2:] else {}
reply = urllib3.request("GET", f"http://127.0.0.1:{sys.argv[1]}", headers=headers)
print(reply.status, reply.data.decode())
"""
# Prints what is posted to it.
HOOK = """
import http.server
class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.rfile.read(int(self.headers["Content-Length"])).decode(), flush=True)
        self.send_response(204)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", 9000), Hook).serve_forever()
"""
# Names its file as PyTorch does, and lives until its input is closed.
TRAINER = """
import os, socket, sys, time
name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{os.getpid()}.0"
with open(f"/srv/runs/live/{name}", "wb") as file:
    file.write(bytes.fromhex(sys.argv[1]))
sys.stdin.read()
"""
# A file system that never answers, like a mount whose server is gone. It lasts until its input is closed.
DEAD_MOUNT = """
exec 3<>/dev/fuse
mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other dead "$0"
echo mounted
read -r _
"""


def block(heading):
    return re.search(rf"^## {heading}\n.*?^```\w+\n(.*?)^```", PAGE, re.M | re.S)[1]


@pytest.fixture
def machine(pytestconfig, tmp_path):
    """The image has tbwatch in /opt/tbwatch, as the page's first step leaves it."""
    need(own_cgroup(), "the unified cgroup hierarchy")
    with closing(Machine(shared_image(pytestconfig), tmp_path / "machine")) as machine:
        machine.await_boot()
        machine.sh("rm -r /var/lib/tbwatch")
        machine.sh(block("Add the units"))
        write(machine.path(RUN), log(1, 3))
        yield machine
        print(machine.sh("journalctl --lines=100"))  # Shown if the test failed.


def edit(machine, unit, text, kind="service"):
    write(machine.path(f"/etc/systemd/system/{unit}.{kind}.d/override.conf"), text.encode())
    machine.sh("systemctl daemon-reload")


def configure(machine, text):
    machine.path(CONFIG).write_text(text)


def steps(machine, database="tbwatch.db"):
    return json.loads(machine.python(STEPS, f"/var/lib/tbwatch/{database}"))


def until_stored(machine, last, database="tbwatch.db"):
    wait_until(lambda: steps(machine, database) == list(range(1, last + 1)))


def until_restarted(machine, unit):
    wait_until(lambda: machine.show(unit, "NRestarts") != "0")
    wait_until(lambda: machine.show(unit, "SubState") == "running")


def problems(machine, unit):
    return [message for priority, message in machine.journal(unit) if priority <= 4]


def test_the_units_verify_and_score_as_the_page_says(machine):
    assert machine.sh("systemd-analyze verify --recursive-errors=no /etc/systemd/system/tbwatch* 2>&1") == ""
    report = machine.sh("systemd-analyze security tbwatch tbwatch-once tbwatch-serve tbwatch-prune")
    watcher, once, server, prune = map(float, re.findall(r"exposure level for \S+ ([\d.]+)", report))
    assert (watcher, server) == (once, prune)
    assert max(watcher, server) <= 2.0
    assert f"the pass at {watcher}, and the server at {server}," in PAGE


def test_the_service_is_ready_delivers_and_stops_with_the_last_point(machine):
    machine.sh(block("Watch"))
    assert machine.python(GET, "9606/readyz").startswith("200")
    assert machine.show("tbwatch", "StatusText") == "Watching 1 source for 2 sinks"
    until_stored(machine, 3)
    assert "process_cpu_seconds_total" in machine.python(GET, "9606/metrics")

    write(machine.path(f"/srv/runs/late/{A}"), log(4, 6))
    machine.sh("systemctl stop tbwatch")
    assert steps(machine) == [1, 2, 3, 4, 5, 6]
    assert machine.show("tbwatch", "Result") == "success"
    assert problems(machine, "tbwatch") == []

    machine.sh(block("Other commands"))
    wait_until(lambda: 'delivered_total{sink="sqlite"} 6' in machine.python(GET, "9606/metrics"))


def test_the_end_of_another_users_trainer_is_told_to_the_url_in_the_env_file(machine):
    write(machine.path("/srv/hook.py"), HOOK.encode())
    machine.sh("systemd-run --unit=hook python3 /srv/hook.py; install -d -o 1000 /srv/runs/live")
    machine.sh(
        block("Be notified").replace("https://hooks.example.com/YOURS", "http://127.0.0.1:9000/s3cret")
    )
    content = log(4, 6, wall_time=time.time()).hex()
    command = machine.command("setpriv", "--reuid=1000", "python3", "-c", TRAINER, content)
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        wait_until(
            lambda: 'run="live",source="/srv/runs",state="running"' in machine.python(GET, "9606/metrics")
        )
    wait_until(lambda: '"ended"' in machine.sh("journalctl -u hook"))
    assert "s3cret" not in machine.sh("journalctl -u tbwatch; systemctl show tbwatch")


def test_the_service_comes_back_after_kill_9_with_nothing_lost(machine):
    edit(machine, "tbwatch", "[Service]\nRestartSec=0")
    machine.sh(block("Watch"))
    until_stored(machine, 3)
    machine.sh(f"kill -9 {machine.show('tbwatch', 'MainPID')}")
    append(machine.path(RUN), scalars(4, 6))
    until_restarted(machine, "tbwatch")
    until_stored(machine, 6)


def test_the_watchdog_restarts_a_hung_writer_with_nothing_lost(machine):
    configure(machine, 'logdir = "/srv/runs"\nsink = ["sqlite:tbwatch.db", "jsonl:rows.jsonl"]')
    edit(machine, "tbwatch", "[Service]\nWatchdogSec=4s\nRestartSec=0")
    machine.sh(block("Watch"))
    rows = machine.path("/var/lib/tbwatch/rows.jsonl")
    wait_until(lambda: len(jsonl_rows(rows)) == 3)

    # Opening a pipe that has no reader blocks, and goes on blocking once the file is back.
    kept = rows.rename(rows.with_name("kept"))
    os.mkfifo(rows)
    rows.chmod(0o666)
    append(machine.path(RUN), scalars(4, 6))
    until_stored(machine, 6)
    priority, message = machine.until_logged("tbwatch", "hung")
    kept.replace(rows)
    assert priority == 3
    assert "jsonl" in message

    until_restarted(machine, "tbwatch")
    wait_until(lambda: {row["step"] for row in jsonl_rows(rows)} == {1, 2, 3, 4, 5, 6})
    logged = "\n".join(problems(machine, "tbwatch"))
    assert "Watchdog timeout" in logged
    assert "sinks/lines.py" in logged  # The stack of the thread that hung.


def test_the_watchdog_restarts_a_scanner_that_hangs_on_a_dead_mount(machine):
    configure(machine, 'logdir = "/srv/runs"\nrescan = "100ms"')
    edit(machine, "tbwatch", "[Service]\nWatchdogSec=4s\nRestartSec=0")
    machine.path("/srv/runs/remote").mkdir()
    machine.sh(block("Watch"))
    until_stored(machine, 3)

    mount = machine.command("sh", "-ec", DEAD_MOUNT, "/srv/runs/remote")
    with subprocess.Popen(mount, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"mounted\n"
        assert "/srv/runs" in machine.until_logged("tbwatch", "hung")[1]
        append(machine.path(RUN), scalars(4, 6))
        machine.sh("umount --lazy --no-canonicalize /srv/runs/remote")
        until_restarted(machine, "tbwatch")
        until_stored(machine, 6)
    assert "Watchdog timeout" in "\n".join(problems(machine, "tbwatch"))


def test_the_watchdog_leaves_an_idle_server_and_a_watcher_with_faults_alone(machine):
    configure(machine, 'logdir = ["/srv/runs", "/srv/later"]\nsink = "stats:http://127.0.0.1:9"\n[serve]')
    units = ("tbwatch", "tbwatch-serve")
    for unit in units:
        edit(machine, unit, "[Service]\nWatchdogSec=3s")
    machine.sh("systemctl start tbwatch tbwatch-serve")

    def pinged_for(unit):
        started, pinged = (
            machine.show(unit, f"{name}TimestampMonotonic") for name in ("ActiveEnter", "Watchdog")
        )
        return (int(pinged) - int(started)) / 1e6

    wait_until(lambda: all(pinged_for(unit) > 4 for unit in units))
    assert [machine.show(unit, "NRestarts") for unit in units] == ["0", "0"]
    assert machine.until_logged("tbwatch", "ready")[0] == 6
    assert machine.until_logged("tbwatch", "sink_failing")[0] in (3, 4)
    assert "ready" not in machine.sh("journalctl -u tbwatch -p warning")


def test_a_wrong_config_is_an_error_in_the_journal_and_is_not_retried(machine):
    configure(machine, 'logdri = "/srv/runs"')
    for unit in ("tbwatch", "tbwatch-serve"):
        machine.sh(f"! systemctl start {unit}")
        assert machine.show(unit, "SubState") == "failed"
        assert machine.show(unit, "ExecMainStatus") == "2"
        assert any("logdri" in message for message in problems(machine, unit))


@pytest.mark.parametrize("unit", ["tbwatch", "tbwatch-once"])
def test_private_homes_and_tmp_are_read(machine, unit):
    places = ["/home/ada/runs", "/tmp/ada/runs", "/root/runs"]
    for step, place in enumerate(places, 1):
        write(machine.path(f"{place}/{A}"), log(step, step))
    machine.sh("chown -R 1000:1000 /home/ada /tmp/ada; chmod -R go= /home/ada /tmp/ada /root/runs")
    configure(machine, f'logdir = {places}\nrescan = "1h"')
    machine.sh(f"systemctl start {unit}")
    until_stored(machine, 3)
    if unit == "tbwatch":  # Found by a notification, long before the next listing.
        machine.sh("install -d -m 700 -o 1000 /home/ada/runs/new")
        write(machine.path(f"/home/ada/runs/new/{A}"), log(4, 4))
        until_stored(machine, 4)
    assert problems(machine, unit) == []


def test_the_sandbox_refuses_a_sink_outside_the_state_directory(machine):
    machine.sh("install -d -o tbwatch /srv/out")
    configure(machine, 'logdir = "/srv/runs"\nsink = "jsonl:/srv/out/rows.jsonl"\ndrain_timeout = "200ms"')
    machine.sh(block("Watch"))
    assert "read-only" in machine.until_logged("tbwatch", "sink_failing")[1].lower()
    edit(machine, "tbwatch", "[Service]\nReadWritePaths=/srv/out")
    machine.sh("systemctl restart tbwatch")
    wait_until(lambda: len(jsonl_rows(machine.path("/srv/out/rows.jsonl"))) == 3)


def test_the_sandbox_hides_password_hashes_and_other_units_tokens(machine):
    machine.sh(block("Tokens"))
    check = "test ! -s /etc/shadow -a ! -e /etc/credstore/TBWATCH_READ_TOKEN"
    machine.sh(f"! {check}")
    for unit in ("tbwatch-once", "tbwatch"):
        edit(machine, unit, f"[Service]\nExecStartPre={check}")
        machine.sh(f"systemctl start {unit}")


def test_without_the_capability_only_the_groups_logs_are_read(machine):
    write(machine.path(f"/srv/runs/private/{A}"), log(4, 4))
    machine.sh(
        "groupadd trainers; chgrp -R trainers /srv/runs; chmod -R o= /srv/runs; chmod 700 /srv/runs/private"
    )
    edit(machine, "tbwatch", block("The sandbox"))
    machine.sh(block("Watch"))
    assert "private" in machine.until_logged("tbwatch", "source_failing")[1]
    until_stored(machine, 3)


def test_the_libraries_of_every_extra_load_in_the_sandbox(machine):
    modules = (
        "alibabacloud_oss_v2, apprise, azure.identity, azure.storage.blob, distributed, gcsfs, psycopg, s3fs"
    )
    edit(machine, "tbwatch-once", f"[Service]\nExecStartPre=/opt/tbwatch/bin/python -c 'import {modules}'")
    machine.sh("systemctl start tbwatch-once")
    assert problems(machine, "tbwatch-once") == []


def test_the_server_shows_the_database_that_the_watcher_writes(machine):
    machine.sh(block("Watch") + block("Serve"))
    write(machine.path(f"/srv/runs/newest/{A}"), log(4, 4))
    wait_until(lambda: "newest" in machine.python(GET, "9607/api/v1/runs"))
    machine.sh("systemctl stop tbwatch-serve")
    assert machine.show("tbwatch-serve", "Result") == "success"
    assert problems(machine, "tbwatch-serve") == []


def test_credentials_reach_the_server_and_the_stats_sink(machine):
    configure(machine, 'logdir = "/srv/runs"\nsink = "stats:http://127.0.0.1:9607"\n[serve]\ndb = "team.db"')
    machine.sh(block("Tokens") + block("Serve") + "systemctl start tbwatch-once")
    assert steps(machine, "team.db") == [1, 2, 3]
    append(machine.path(RUN), scalars(4, 6))
    machine.sh(block("Watch"))
    until_stored(machine, 6, "team.db")

    read, written = machine.sh("cd /etc/credstore; cat TBWATCH_READ_TOKEN TBWATCH_WRITE_TOKEN").split()
    assert machine.python(GET, "9607/api/v1/runs").startswith("401")
    assert machine.python(GET, "9607/api/v1/runs", read).startswith("200")
    assert "write=token" in machine.until_logged("tbwatch-serve", "ready")[1]
    shown = machine.sh("journalctl; systemctl show tbwatch tbwatch-serve")
    assert read not in shown
    assert written not in shown


def test_the_timer_makes_passes_and_gives_way_to_the_watcher(machine):
    configure(machine, 'logdir = "/srv/runs"\nsink = "jsonl:rows.jsonl"')
    rows = machine.path("/var/lib/tbwatch/rows.jsonl")
    edit(machine, "tbwatch-once", "[Timer]\nOnCalendar=*:*:*\nAccuracySec=1ms", kind="timer")
    edit(machine, "tbwatch-once", "[Unit]\nStartLimitIntervalSec=0")
    machine.sh(block("Run on a timer"))
    assert len(jsonl_rows(rows)) == 3
    append(machine.path(RUN), scalar(4))
    wait_until(lambda: len(jsonl_rows(rows)) == 4)

    machine.sh(block("Watch"))
    wait_until(lambda: machine.show("tbwatch-once", "ConditionResult") == "no")
    append(machine.path(RUN), scalar(5))
    machine.sh("systemctl stop tbwatch")
    append(machine.path(RUN), scalar(6))
    wait_until(lambda: len(jsonl_rows(rows)) >= 6)
    assert [row["step"] for row in jsonl_rows(rows)] == [1, 2, 3, 4, 5, 6]
    assert problems(machine, "tbwatch") == problems(machine, "tbwatch-once") == []


def test_the_timer_prunes_the_database_of_the_watcher_and_the_server(machine):
    def add_old(name, step):
        write(path := machine.path(f"/srv/staging/{name}/{A}"), log(step, step))
        os.utime(path, (EPOCH, EPOCH))
        machine.sh(f"mv /srv/staging/{name} /srv/runs/")

    add_old("old", 4)
    machine.sh(block("Watch") + block("Serve"))
    until_stored(machine, 4)
    machine.sh("touch /etc/tbwatch/prune.env; ! systemctl start tbwatch-prune")  # It has no age yet.
    assert steps(machine) == [1, 2, 3, 4]

    machine.sh(block("Prune on a timer"))
    assert steps(machine) == [1, 2, 3]
    assert "Deleted 1 of 2 runs" in machine.until_logged("tbwatch-prune", "Deleted")[1]
    add_old("older", 4)
    until_stored(machine, 4)
    edit(machine, "tbwatch-prune", "[Unit]\nStartLimitIntervalSec=0")
    edit(
        machine, "tbwatch-prune", "[Timer]\nOnCalendar=*:*:*\nAccuracySec=1ms\nRandomizedDelaySec=0", "timer"
    )
    until_stored(machine, 3)
    assert "old" not in machine.python(GET, "9607/api/v1/runs")
    assert problems(machine, "tbwatch") == problems(machine, "tbwatch-serve") == []


def test_a_pass_fails_when_a_sink_refuses_points(machine):
    configure(machine, 'logdir = "/srv/runs"\nsink = "mlops:http://127.0.0.1:9/stats/1"')
    write(machine.path(RUN), scalar(1, value=math.nan))  # Refused before anything is sent.
    machine.sh("! systemctl start tbwatch-once")
    assert machine.show("tbwatch-once", "ExecMainStatus") == "3"
    assert machine.until_logged("tbwatch-once", "points_refused")[0] <= 4


def test_a_pass_fails_once_for_damage_and_fails_on_a_missing_directory(machine):
    append(machine.path(RUN), flipped(scalar(99)) + scalar(4))
    os.utime(machine.path(RUN), (EPOCH, EPOCH))
    machine.sh("! systemctl start tbwatch-once")
    assert steps(machine) == [1, 2, 3, 4]
    assert machine.until_logged("tbwatch-once", "damage_skipped")[0] <= 4
    machine.sh("systemctl start tbwatch-once")
    machine.sh("rm -r /srv/runs; ! systemctl start tbwatch-once")
    assert machine.show("tbwatch-once", "SubState") == "failed"
