// Scales put values between 0 and 1, and choose ticks. uPlot sees only those places, because its own
// scales fail or hang on ranges that diverged runs do reach, such as 1e308 or a span below 1e-16.

import {
  CLOCK, DATE, DAY, HOUR, MINUTE, SECONDS, formatDuration, formatNumber, formatPower, formatStep, formatTime,
} from "./format.js";

const NARROWEST = 1e-13; // Relative to the values. A narrower range counts as one value.
const HEADROOM = 0.08;
const TIME_STRIDES = [
  ...[1, 2, 5, 10, 15, 30].flatMap((n) => [n, n * MINUTE]),
  ...[1, 2, 3, 6, 12, 24].map((n) => n * HOUR),
].sort((a, b) => a - b);

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 15 });
const roundStep = (step) => (Math.abs(step) < 1e15 ? compact.format(step).replace("K", "k") : formatStep(step));

/** For each axis, the ticks as [value, label], given about how many fit. */
const TICKS = {
  value(min, max, count) {
    const stride = roundUp(max / count - min / count);
    const size = Math.max(-min, max);
    const isRound = size >= 1e6 && size < 100 * stride; // Then 2.5e6 is easier to read than its zeros.
    return multiples(min, max, stride).map((n) => [n, (isRound ? formatPower : formatNumber)(n, 15)]);
  },
  step(min, max, count) {
    const stride = Math.max(roundUp(max / count - min / count), 1);
    const isRound = stride >= 500 && Math.max(-min, max) < Math.min(1000 * stride, 1e15);
    return multiples(min, max, stride).map((step) => [step, (isRound ? roundStep : formatStep)(step)]);
  },
  elapsed(min, max, count) {
    const times = multiples(min, max, timeStride(max / count - min / count));
    return times.map((time) => [time, formatDuration(time, 4, 12)]);
  },
  time(min, max, count) {
    const stride = timeStride(max / count - min / count);
    const zone = MINUTE * (new Date(min * 1000).getTimezoneOffset() || 0);
    const clock = stride < 1 ? { ...SECONDS, fractionalSecondDigits: 3 } : stride < MINUTE ? SECONDS : CLOCK;
    const date = stride < 50 * DAY ? DATE : { year: "numeric", month: "short" };
    const label = (local) => formatTime(local + zone, stride >= DAY || local % DAY === 0 ? date : clock);
    return multiples(min - zone, max - zone, stride).map((local) => [local + zone, label(local)]);
  },
};

export function xScale(axis, [min, max]) {
  const scale = linear(min, max, { spread: 1 });
  return withTicks(scale, (count) => TICKS[axis](scale.valueAt(0), scale.valueAt(1), count));
}

/** The logarithm of a date means nothing. */
export const isLogX = ({ logx, axis }) => logx && axis !== "time";

/**
 * Linear between 0 and the `xs` nearest to it, and mirrored below 0, so that every point has a place.
 * The way from 0 to that point is as long as a doubling.
 */
export function logXScale(axis, [min, max], xs) {
  const [knee] = extent([min, max, ...xs].map(Math.abs).filter(Boolean), [1]);
  const shift = Math.log10(2) - Math.log10(knee);
  const power = (x) =>
    Math.abs(x) < knee ? (x / knee) * Math.log10(2) : Math.sign(x) * (Math.log10(Math.abs(x)) + shift);
  const inverse = (p) =>
    Math.abs(p) < Math.log10(2) ? (p / Math.log10(2)) * knee : Math.sign(p) * 10 ** (Math.abs(p) - shift);
  const [low, high] = [power(min), power(max)];
  const powers = linear(low, high, { spread: 0.5 });
  const valueAt = (place) => finite(inverse(powers.valueAt(place)));
  return withTicks({ place: (x) => powers.place(power(x)), valueAt }, (count) => {
    if (high - low < 1) return TICKS[axis](valueAt(0), valueAt(1), count);
    const decades = [knee, Math.max(-min, max)].map(Math.log10);
    const round = roundValues(...decades, count).filter((x) => x >= knee);
    const label = axis === "step" ? roundStep : (seconds) => `${roundStep(seconds)}s`;
    return [...round.map((x) => -x).reverse(), 0, ...round].map((x) => [x, label(x)]);
  });
}

export function yScale([min, max]) {
  const scale = linear(min, max, { spread: Math.abs(max) / 10 || 1, headroom: HEADROOM });
  return withTicks(scale, (count) => TICKS.value(scale.valueAt(0), scale.valueAt(1), count));
}

export function logScale([min, max]) {
  const powers = linear(Math.log10(min), Math.log10(max), { spread: 0.5, headroom: HEADROOM });
  const [low, high] = [powers.valueAt(0), powers.valueAt(1)];
  return withTicks({ place: (value) => powers.place(Math.log10(value)) }, (count) => {
    if (high - low < 1) return TICKS.value(finite(10 ** low), finite(10 ** high), count);
    const values = roundValues(low, high, count);
    return values.map((value) => [value, (value < 1e6 ? formatNumber : formatPower)(value)]);
  });
}

/** About `count` between two powers of ten, and maybe a few outside. */
function roundValues(low, high, count) {
  const digits = high - low < count / 2.5 ? [1, 2, 5] : [1];
  const stride = Math.max(roundUp((high - low) / (count + 1)), 1);
  return multiples(low - 1, high, stride).flatMap((power) => digits.map((n) => +`${n}e${power}`));
}

/** The lowest and the highest, or those of `otherwise` if there are no numbers. */
export function extent(numbers, otherwise) {
  if (!numbers.length) return otherwise;
  return [numbers.reduce((a, b) => Math.min(a, b)), numbers.reduce((a, b) => Math.max(a, b))];
}

/** Reckons in units of the largest value, so that nothing overflows. One value gets `spread` on each side. */
function linear(min, max, { spread, headroom = 0 }) {
  const unit = Math.max(-min, max) || 1;
  let [low, high] = [min / unit, max / unit];
  const isFlat = high - low < NARROWEST;
  const margin = isFlat ? Math.min(Math.max(spread / unit, 10 * NARROWEST), 1e300) : (high - low) * headroom;
  [low, high] = [low - margin, high + margin];
  return {
    place: (value) => (value / unit - low) / (high - low),
    valueAt: (place) => finite((low + place * (high - low)) * unit),
  };
}

function withTicks(scale, choose) {
  const placed = (count) => choose(count).map(([value, label]) => ({ place: scale.place(value), label }));
  return { ...scale, ticks: (count) => placed(count).filter(({ place }) => place >= 0 && place <= 1) };
}

const finite = (number) => Math.min(Math.max(number, -Number.MAX_VALUE), Number.MAX_VALUE);

/** To 1, 2 or 5 times a power of ten. */
function roundUp(number) {
  const power = Math.floor(Math.log10(number));
  return [1, 2, 5, 10].map((n) => +`${n}e${power}`).find((each) => each >= number) ?? Number.MIN_VALUE;
}

function timeStride(seconds) {
  if (seconds < 0.5) return roundUp(seconds);
  return TIME_STRIDES.find((stride) => stride >= seconds) ?? roundUp(seconds / DAY) * DAY;
}

function multiples(min, max, stride) {
  const first = Math.ceil(min / stride);
  const length = Math.min(Math.floor(max / stride) - first + 1, 50);
  return Array.from({ length }, (_, i) => (first + i) * stride);
}
