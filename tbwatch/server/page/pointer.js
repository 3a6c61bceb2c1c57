// A mouse or fingers on a plot: point or tap to read, drag or pinch to zoom.
// The style sheet leaves vertical swipes to the browser, which cancels the pointer and scrolls.

const REACH = { mouse: 8, pen: 12, touch: 22 }; // In pixels. A drag is longer.

export function followPointers(area, plot, signal) {
  const pressed = new Map(); // By pointer: where it went down, and where it is.
  let pinch = null; // The `scale` that it began on, and the `range` that it has reached.
  const on = (type, listener) => area.addEventListener(type, listener, { signal });

  function placeOf({ clientX, clientY, pointerType }) {
    const { left, bottom, width, height } = plot.frame();
    const [x, y] = [(clientX - left) / width, (bottom - clientY) / height];
    return { x, y, clientX, clientY, reach: REACH[pointerType] ?? REACH.mouse };
  }

  function dragged() {
    const [{ from, to }] = pressed.values();
    const isLong = Math.abs(to.clientX - from.clientX) > to.reach;
    return isLong ? [from.x, to.x].map(inside).sort((a, b) => a - b) : null;
  }

  function end() {
    pressed.clear();
    pinch = null;
    plot.select(null);
    plot.preview(null);
  }

  on("pointerdown", (event) => {
    if (event.button || !plot.frame() || pressed.size > 1) return;
    event.target.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, { from: placeOf(event), to: placeOf(event) });
    if (pressed.size < 2) return;
    for (const finger of pressed.values()) finger.from = finger.to;
    pinch = { scale: plot.scale(), frame: plot.frame() };
    plot.select(null);
    plot.pointAt(null);
  });

  on("pointermove", (event) => {
    if (!plot.frame()) return;
    if (!event.buttons && pressed.has(event.pointerId)) end(); // It was let go elsewhere.
    const [own, place] = [pressed.get(event.pointerId), placeOf(event)];
    if (own) own.to = place;
    if (pinch) return plot.preview((pinch.range = pinched(pinch, ...pressed.values())));
    const span = own && dragged();
    if (own) plot.select(span);
    if (span || event.pointerType !== "touch") plot.pointAt({ ...place, x: inside(place.x) });
  });

  on("pointerup", (event) => {
    if (!pressed.has(event.pointerId) || !plot.frame()) return end();
    const range = pinch ? pinch.range : dragged()?.map(plot.scale().valueAt);
    const place = placeOf(event);
    plot.pointAt(range || pinch ? null : { ...place, x: inside(place.x) });
    if (range) plot.zoomTo(range);
    end();
  });

  on("pointercancel", () => {
    plot.pointAt(null);
    end();
  });
  on("pointerleave", (event) => event.pointerType !== "touch" && plot.stopPointing());
  on("dblclick", () => plot.zoomTo(null));
  // A tap's readout has no pointer to leave with.
  addEventListener("pointerdown", (event) => area.contains(event.target) || plot.stopPointing(), { signal });
}

const inside = (place) => Math.min(Math.max(place, 0), 1);

/** What lay between the fingers stays between them. */
function pinched({ scale, frame }, a, b) {
  const apart = (when) => Math.hypot(a[when].clientX - b[when].clientX, a[when].clientY - b[when].clientY);
  const middle = (when) => ((a[when].clientX + b[when].clientX) / 2 - frame.left) / frame.width;
  const width = (apart("from") + 1) / (apart("to") + 1);
  const start = middle("from") - middle("to") * width;
  return [start, start + width].map(scale.valueAt);
}
