// Numbers, times and phrases as the page writes them.

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];
const WHOLE = new Intl.NumberFormat("en");
const MEASURED = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

export const count = (number) => WHOLE.format(number);
export const measure = (number) => MEASURED.format(number);
export const plural = (number, noun, nouns = `${noun}s`) => `${count(number)} ${number === 1 ? noun : nouns}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const clock = (time) => CLOCK.format(new Date(time));

// Makes a sentence of a message. One that starts with a name keeps its small letter.
export function sentence(text) {
  const isProse = /^(the|there|this|that|it|its|you|your|cannot|(an?|no|all)(?! is | has )) /.test(text);
  return (isProse ? capital(text) : text) + (/[.?]$/.test(text) ? "" : ".");
}

// Turns RolloutFailed into "Rollout failed".
export const words = (name) => capital(name.replace(/\B[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`));

// Writes a duration in its largest units, as in "1h 30m".
export function duration(seconds, units = 2) {
  let rest = Math.max(Math.round(seconds), 0);
  const first = UNITS.findIndex(([, size]) => rest >= size);
  if (first < 0) return "0s";
  const parts = UNITS.slice(first, first + units).map(([unit, size]) => {
    const amount = Math.floor(rest / size);
    rest -= amount * size;
    return amount && amount + unit;
  });
  return parts.filter(Boolean).join(" ");
}
