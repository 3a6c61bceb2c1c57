const PAUSE_MS = 2000;

/**
 * Repeats `task(signal)` while the tab is shown, one at a time, and gives `report` each error, or null.
 * `restart` aborts the task under way, so that a reply to an older question never lands.
 */
export function poller(task, report) {
  let controller, timer;

  function stop() {
    controller?.abort();
    clearTimeout(timer);
  }

  async function restart() {
    stop();
    if (document.hidden) return;
    const { signal } = (controller = new AbortController());
    const problem = await task(signal).then(() => null, (error) => error);
    if (signal.aborted) return;
    timer = setTimeout(restart, PAUSE_MS);
    report(problem);
  }

  document.addEventListener("visibilitychange", restart);
  return { restart, stop };
}
