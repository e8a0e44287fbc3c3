// Dates. The local zone is UTC, and nothing here reads the clock or the machine's zone.

const NativeDate = Date;
const MONTHS = "January February March April May June July August September October November December".split(" ");
const WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const MAX_DATE_TEXT = 100;

// Hides the engine's object from expressions.
class Moment {
  #date;

  constructor(time) {
    this.#date = new NativeDate(time);
  }

  static dateOf(moment) {
    spend(8);
    return moment.#date;
  }

  // `JSON.stringify` calls this.
  toJSON() {
    return this.#date.toJSON();
  }
}

const { dateOf } = Moment;

// The hours by which the zones that JavaScript knows by name are ahead of UTC.
const ZONES = { est: -5, edt: -4, cst: -6, cdt: -5, mst: -7, mdt: -6, pst: -8, pdt: -7 };

// The engine's own parser takes a text without an offset to be in the machine's zone. These are compiled on first use.
let dateForms;

function compileDateForms() {
  const weekday = "(?:(?:sun|mon|tue|wed|thu|fri|sat)[a-z]*\\.?,? )?";
  const time = "(?:(?:t|,? )(?<hour>\\d\\d?):(?<minute>\\d\\d)(?::(?<second>\\d\\d)(?:\\.(?<fraction>\\d+))?)?(?: ?(?<half>[ap])m)?)?";
  const offset = "(?<sign>[-+])(?<hours>\\d\\d?):?(?<minutes>\\d\\d)?";
  const zone = `(?: ?(?<zone>z|utc?|gmt|[ecmp][sd]t))?(?: ?${offset})?(?: \\([^)]*\\))?`;
  const days = [
    "(?<year>\\d{4}|[-+]\\d{6})(?:[-/.](?<month>\\d\\d?)(?:[-/.](?<day>\\d\\d?))?)?",
    `${weekday}(?<month>\\d\\d?)[-/](?<day>\\d\\d?)[-/](?<year>\\d{4}|\\d\\d)`,
    `${weekday}(?<name>[a-z]{3,9})\\.?,? (?:(?<day>\\d\\d?)(?:, ?| ))?(?<year>\\d{4})`,
    `${weekday}(?<day>\\d\\d?)[- ](?<name>[a-z]{3,9})\\.?,?[- ](?<year>\\d{4}|\\d\\d)`,
  ];
  const yearLast = `${weekday}(?<name>[a-z]{3,9}) (?<day>\\d\\d?)${time}${zone} (?<year>\\d{4})`;
  return [...days.map((day) => day + time + zone), yearLast].map((form) => new RegExp(`^${form}$`));
}

// The form that most data has. The engine reads it in UTC, provided that every part is in its range.
const ISO_DATE =
  /^[12]\d{3}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])(?:T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{3}(?:\d{3})?)?(?:Z|[-+][01]\d:[0-5]\d))?$/;

function parseDate(text) {
  spend(20);
  if (text.length <= MAX_DATE_TEXT && ISO_DATE.test(text)) return NativeDate.parse(text);
  spend(130);
  if (text.length > MAX_DATE_TEXT) return NaN;
  const tidy = text.trim().toLowerCase().replace(/\s+/g, " ");
  for (const form of (dateForms ??= compileDateForms())) {
    const match = form.exec(tidy);
    if (match) return timeOfParts(match.groups);
  }
  return NaN;
}

function timeOfParts({ year, month = 1, name, day = 1, hour, minute = 0, second = 0, fraction = "", half, ...offset }) {
  // In `2024-03-123` the last number is no offset.
  if (offset.sign && hour === undefined && !offset.zone) return NaN;
  hour = +(hour ?? 0);
  if (name) month = MONTHS.findIndex((known) => known.slice(0, 3).toLowerCase() === name.slice(0, 3)) + 1;
  const milliseconds = +fraction.slice(0, 3).padEnd(3, "0");
  const lastHour = half ? 12 : +minute || +second || milliseconds ? 23 : 24;
  if (month < 1 || month > 12 || day < 1 || day > 31 || hour > lastHour || minute > 59 || second > 59) return NaN;
  if (offset.hours > 23 || offset.minutes > 59) return NaN;
  if (half) hour = (hour % 12) + (half === "p" ? 12 : 0);
  const ahead = offset.sign
    ? (offset.sign === "-" ? -1 : 1) * (offset.hours * 60 + +(offset.minutes ?? 0))
    : (ZONES[offset.zone] ?? 0) * 60;
  const date = new NativeDate(0);
  date.setUTCFullYear(year.length > 2 ? +year : +year + (year < 50 ? 2000 : 1900), month - 1, +day);
  return date.setUTCHours(hour, minute - ahead, +second, milliseconds);
}

const toDateParts = (values) => whole(values.slice(0, 7), 3).map((value) => Number($number(value)));
const timeFromParts = (values) => NativeDate.UTC(...toDateParts(values));

function $newDate(...values) {
  spend(25);
  if (!values.length) fail("`new Date` needs a text or a number. Take the time from `now()` of the `clock` pack.");
  if (values.length > 1) return new Moment(timeFromParts(values));
  const value = toPrimitive(values[0]);
  return new Moment(typeof value === "string" ? parseDate(value) : Number(value));
}

function validDate(moment) {
  const date = dateOf(moment);
  if (isNaN(date.getTime())) fail('The date is not valid. `new Date` reads texts such as "2024-03-05T10:00:00Z".');
  return date;
}

// `write` is given the parts of "Tue, 05 Mar 2024 10:00:00 GMT".
function dateText(moment, write) {
  spend(40);
  const date = dateOf(moment);
  return isNaN(date.getTime()) ? "Invalid Date" : write(...date.toUTCString().replace(",", "").split(" "));
}

const dayText = (weekday, day, month, year) => `${weekday} ${month} ${day} ${year}`;
const timeText = (...parts) => `${parts[4]} GMT+0000 (Coordinated Universal Time)`;

const DATE_METHODS = {
  getTime() { return dateOf(this).getTime(); },
  getTimezoneOffset() { return isNaN(dateOf(this).getTime()) ? NaN : 0; },
  setTime(time) { return dateOf(this).setTime(Number($number(time))); },
  toDateString() { return dateText(this, dayText); },
  toISOString() { return whole(validDate(this).toISOString(), 1); },
  toJSON() { return isNaN(dateOf(this).getTime()) ? null : this.$toISOString(); },
  toLocaleDateString(locale, options) { return localDate(this, locale, options, true, false); },
  toLocaleString(locale, options) { return localDate(this, locale, options, true, true); },
  toLocaleTimeString(locale, options) { return localDate(this, locale, options, false, true); },
  toString() { return dateText(this, (...parts) => `${dayText(...parts)} ${timeText(...parts)}`); },
  toTimeString() { return dateText(this, timeText); },
  toUTCString() { return whole(dateOf(this).toUTCString(), 1); },
};
DATE_METHODS.valueOf = DATE_METHODS.getTime;
for (const part of "FullYear Month Date Day Hours Minutes Seconds Milliseconds".split(" ")) {
  const [get, set] = [`getUTC${part}`, `setUTC${part}`];
  DATE_METHODS[get] = DATE_METHODS[`get${part}`] = function () { return dateOf(this)[get](); };
  if (part === "Day") continue;
  DATE_METHODS[set] = DATE_METHODS[`set${part}`] = function (...values) { return dateOf(this)[set](...toDateParts(values)); };
}
