// Names, numbers and times, as people read them.

export const MINUTE = 60;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS = [["d", DAY], ["h", HOUR], ["m", MINUTE], ["s", 1]];
const UNSEEN = /[\p{Cc}\p{Bidi_Control}]/gu;

/** Spells out what would be invisible or turn the line round. Long names tend to differ at their ends. */
export function formatName(name, longest = 200) {
  const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const half = longest / 2;
  const short = name.length > longest ? `${name.slice(0, half)}…${name.slice(-half)}` : name;
  return short.replace(UNSEEN, escape) || "(empty)";
}

/** The run "." is the top of its source. */
export const runName = ({ source, run }) => (run === "." ? source : run);

/** A source less the directories that it shares with all the others, as after `tbwatch runs/*`. */
export function ownPart(source, others) {
  const parts = source.split("/");
  const isShared = (count) => others.every((other) => other.startsWith(`${parts.slice(0, count).join("/")}/`));
  let count = parts.length - 1;
  while (count && !isShared(count)) count--;
  return count > 1 ? parts.slice(count).join("/") : source;
}

export const fullName = ({ source, run }) => `Run ${formatName(run, 2000)}\nin ${formatName(source, 2000)}`;

export const formatCount = (count) => count.toLocaleString("en");

export const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

const grouped = new Intl.NumberFormat("en", { maximumSignificantDigits: 15 });

/** In that many significant digits, but it rounds away none before the point. */
export function formatNumber(number, digits = 5) {
  const size = Math.abs(number);
  if (!(size >= 1e-4 && size < 1e15)) return formatPower(number, digits);
  return grouped.format(number.toPrecision(Math.max(digits, Math.floor(Math.log10(size)) + 1)));
}

/** As in 2.5e6. */
export function formatPower(number, digits = 5) {
  if (!Number.isFinite(number) || number === 0) return String(number);
  const rounded = Number(number.toPrecision(digits));
  return (Number.isFinite(rounded) ? rounded : number).toExponential().replace("+", "");
}

/** A logged value, in all of its digits. Those that float32 adds, as in 0.10000000149, are not its own. */
export function formatValue(value) {
  for (let digits = 1; digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    // A whole number with many digits is a count, such as 2^30, and not 1.0737418e9 with noise.
    if (Math.fround(short) === value) return formatNumber(digits > 6 ? value : short, digits);
  }
  return formatNumber(value, 15);
}

/** An average. It gets more than five digits where those would hide the `noise` around it. */
export function formatEstimate(number, noise) {
  const wanted = Math.floor(Math.log10(Math.abs(number))) - Math.floor(Math.log10(Math.abs(noise))) + 2;
  return formatNumber(number, Math.min(Math.max(wanted || 7, 5), Math.abs(number) < 1e5 ? 7 : 9));
}

/** Past 2^53 the last digits are lost in JavaScript, so they are not shown. */
export const formatStep = (step) => (Number.isSafeInteger(step) ? formatCount(step) : formatPower(step, 15));

/** As in "1h 30m", in up to `parts` units from the largest. */
export function formatDuration(seconds, parts = UNITS.length, digits = 5) {
  const size = Math.abs(seconds);
  if (!(size >= MINUTE && size < 1e4 * DAY)) return `${formatNumber(seconds, digits)}s`;
  let rest = Math.round(size * 1000);
  const words = UNITS.filter(([, length]) => length <= size).slice(0, parts).flatMap(([unit, length]) => {
    const amount = unit === "s" ? rest / 1000 : Math.floor(rest / 1000 / length);
    rest -= amount * length * 1000;
    return amount ? amount + unit : [];
  });
  return (seconds < 0 ? "-" : "") + words.join(" ");
}

export const DATE = { month: "short", day: "numeric" };
export const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
export const SECONDS = { ...CLOCK, second: "2-digit" };

/** In the browser's time zone. A number that is no date stays a number. */
export function formatTime(seconds, fields = { ...DATE, ...SECONDS }) {
  const date = new Date(Math.round(seconds * 1000));
  return Number.isNaN(date.getTime()) ? formatNumber(seconds) : date.toLocaleString("en", fields);
}
