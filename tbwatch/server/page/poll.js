const PAUSE_MS = 2000;

/**
 * Repeats `task(signal)` while the tab is shown, one at a time, and gives `onOutcome` each error, or null.
 * `restart` aborts the task under way, so that a reply to an older question never lands.
 */
export function poller(task, onOutcome) {
  let controller, timer;

  function stop() {
    controller?.abort();
    clearTimeout(timer);
  }

  async function restart() {
    stop();
    if (document.hidden) return;
    const { signal } = (controller = new AbortController());
    const outcome = await task(signal).then(() => null, (error) => error);
    if (signal.aborted) return;
    timer = setTimeout(restart, PAUSE_MS);
    onOutcome(outcome);
  }

  document.addEventListener("visibilitychange", restart);
  return { restart, stop };
}
