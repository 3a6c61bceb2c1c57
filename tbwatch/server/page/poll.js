const PAUSE_MS = 2000;
const LATE_MS = 4000;

/**
 * Repeats `task(signal)` while the tab is shown, one at a time, and gives `onOutcome` each error, or null.
 * `onLate` hears of a task that takes long, which goes on all the same.
 * `restart` aborts the task under way, so that a reply to an older question never lands.
 */
export function poller(task, onOutcome, onLate = () => {}) {
  let controller, timer, lateness;
  let isOn = false;

  function halt() {
    controller?.abort();
    clearTimeout(timer);
  }

  function endWait() {
    clearTimeout(lateness);
    lateness = undefined;
  }

  async function restart() {
    halt();
    isOn = true;
    if (document.hidden) return endWait();
    lateness ??= setTimeout(onLate, LATE_MS); // Asking anew does not put it off.
    const { signal } = (controller = new AbortController());
    const outcome = await task(signal).then(() => null, (error) => error);
    if (signal.aborted) return;
    endWait();
    timer = setTimeout(restart, PAUSE_MS);
    onOutcome(outcome);
  }

  function stop() {
    halt();
    endWait();
    isOn = false;
  }

  document.addEventListener("visibilitychange", () => isOn && restart());
  return { restart, stop };
}
