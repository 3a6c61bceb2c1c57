"""The daemon: watch until there is a reason to stop, and then drain in one last pass."""

import time

import structlog

from tbwatch.app.ending import Result, write_termination_log
from tbwatch.app.one_pass import GRACE_WHEN_DOWN, Limits, one_pass, start_delivery
from tbwatch.app.watcher import TICK, Watcher
from tbwatch.common.text import byte_size, counted
from tbwatch.deliver.delivery import Delivery
from tbwatch.events.decode import load_decoder
from tbwatch.sinks.protocol import ReaderGone
from tbwatch.telemetry import systemd
from tbwatch.version import __version__

log = structlog.get_logger()

_READY_WITHIN = 1.0  # A slow listing or a hung sink does not keep a sidecar from being ready.


def watch(watcher: Watcher) -> Result:
    delivery = start_delivery(watcher)
    _get_ready(watcher, delivery)
    tick = TICK if watcher.settings.exit_when else 1.0
    watcher.wait(lambda: _tell_of_finds(watcher) or bool(_reason_to_stop(watcher)), tick)
    if not _reason_to_stop(watcher):
        for writer in delivery.writers:
            writer.tell_when_caught_up()
    watcher.wait(lambda: bool(_reason_to_stop(watcher)), tick)
    result = _drain(watcher, delivery)
    message = result.shortfall or "All that was found is delivered."
    log.info("stopped", message=message, status=int(result.exit))
    return result


def must_start_again(watcher: Watcher) -> bool:
    """A source is another by now, and sources are named at the start."""
    is_ending = watcher.threads.was_interrupted or watcher.threads.has_crashed or watcher.is_told_to_exit
    return not is_ending and any(scanner.has_turned for scanner in watcher.scanners)


def _get_ready(watcher: Watcher, delivery: Delivery) -> None:
    deadline = time.monotonic() + _READY_WITHIN
    for started in [each.started for each in watcher.scanners] + [each.started for each in delivery.writers]:
        started.wait(deadline - time.monotonic())
    watcher.serve()
    sources, sinks = (
        [each.name for each in watcher.settings.sources],
        [each.name for each in watcher.accounts],
    )
    listen = str(watcher.endpoints.address) if watcher.endpoints else "off"
    log.info(
        "ready", version=__version__, decoder=load_decoder().NAME, sources=sources, sinks=sinks, listen=listen
    )
    systemd.notify(
        ready=1, status=f"Watching {counted(len(sources), 'source')} for {counted(len(sinks), 'sink')}"
    )


def _tell_of_finds(watcher: Watcher) -> bool:
    """False until each source has been listed, and there is something to tell."""
    scanners = watcher.scanners
    if not all(scanner.started.is_set() for scanner in scanners):
        return False
    files = [(scanner, file) for scanner in scanners for file in scanner.inventory.present_files()]
    if files:
        runs = len({(scanner, file.directory) for scanner, file in files})
        size = sum(file.size for _, file in files)
        place = scanners[0].storage.locate("") if len(scanners) == 1 else counted(len(scanners), "source")
        found = f"{counted(runs, 'run')} in {place}: {counted(len(files), 'event file')}, {byte_size(size)}"
        log.info("found", message=f"Found {found}.", runs=runs, files=len(files), bytes=size)
    return bool(files)


def _reason_to_stop(watcher: Watcher) -> str:
    if watcher.threads.was_interrupted:
        return "The command has ended" if watcher.command else "A signal came"
    if watcher.is_told_to_exit:
        return f"{watcher.settings.exit_when} exists"
    if any(isinstance(account.error, ReaderGone) for account in watcher.accounts):
        return "Standard output was closed"
    if must_start_again(watcher):
        return "A log directory's link leads to another by now, so tbwatch will start again"
    return "A log directory is missing" if any(each.logdir.gave_up for each in watcher.scanners) else ""


def _drain(watcher: Watcher, delivery: Delivery) -> Result:
    start, timeout = time.monotonic(), watcher.settings.drain_timeout
    if not must_start_again(watcher):
        systemd.notify(stopping=1, status="Delivering what is left")
    if reason := _reason_to_stop(watcher):
        log.info("draining", message=f"{reason}. Delivering what is left, for up to {timeout:g}s.")
    watcher.is_draining = True
    if watcher.settings.termination_log:  # The grace period is shared, so the end may never be reached.
        write_termination_log(watcher.settings.termination_log, watcher.result().if_killed)
    # A listing that hangs must leave the other sources time to deliver.
    listed_at = dict.fromkeys(watcher.scanners, start + timeout * 0.75)
    if watcher.is_final:
        believe_at, judge_at = start + timeout / 2, start + timeout * 0.8
        limits = Limits(timeout, timeout, believe_at, start + timeout, listed_at, judge_at)
        return one_pass(watcher, delivery, limits)
    grace = min(GRACE_WHEN_DOWN, timeout)
    listed_at |= {each: min(at, start + grace) for each, at in listed_at.items() if each.is_failing}
    limits = Limits(0.0, grace, end_at=start + timeout, listed_at=listed_at, judge_at=start + grace)
    return one_pass(watcher, delivery, limits)
