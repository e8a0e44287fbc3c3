// `toLocaleString` for en-US. The engine has no `Intl`, and an option that is not written here is refused.

const counts = (least, most) => ({ least, most });
const NUMBER_OPTIONS = {
  style: ["decimal", "currency", "percent"],
  currency: "USD EUR GBP JPY CNY INR KRW CAD AUD NZD HKD MXN BRL ILS CHF SEK NOK DKK PLN CZK SGD ZAR".split(" "),
  useGrouping: [true, false],
  minimumIntegerDigits: counts(1, 21),
  minimumFractionDigits: counts(0, 20),
  maximumFractionDigits: counts(0, 20),
};
const CURRENCY_SIGNS = {
  USD: "$", EUR: "€", GBP: "£", JPY: "¥", CNY: "CN¥", INR: "₹", KRW: "₩",
  CAD: "CA$", AUD: "A$", NZD: "NZ$", HKD: "HK$", MXN: "MX$", BRL: "R$", ILS: "₪",
};

const DIGITS = ["numeric", "2-digit"];
const DATE_STYLES = {
  full: { weekday: "long", year: "numeric", month: "long", day: "numeric" },
  long: { year: "numeric", month: "long", day: "numeric" },
  medium: { year: "numeric", month: "short", day: "numeric" },
  short: { year: "2-digit", month: "numeric", day: "numeric" },
};
const TIME_STYLES = {
  long: { hour: "numeric", minute: "numeric", second: "numeric", timeZoneName: "short" },
  medium: { hour: "numeric", minute: "numeric", second: "numeric" },
  short: { hour: "numeric", minute: "numeric" },
};
const DATE_OPTIONS = {
  weekday: ["long", "short"],
  year: DIGITS,
  month: [...DIGITS, "long", "short"],
  day: DIGITS,
  hour: DIGITS,
  minute: DIGITS,
  second: DIGITS,
  hour12: [true, false],
  timeZone: ["UTC"],
  timeZoneName: ["short"],
  dateStyle: Object.keys(DATE_STYLES),
  timeStyle: Object.keys(TIME_STYLES),
};

function checkedOptions(locale, options, known) {
  spend(150);
  if (![undefined, "en-US", "en", "default"].includes(locale) && !(isArray(locale) && !locale.length)) {
    fail(`Numbers and dates are written for the locale "en-US" only, not "${shortened(toText(locale))}".`);
  }
  const given = entriesOf(options ?? {}).filter((entry) => entry[1] !== undefined);
  for (const [name, value] of given) {
    if (!hasOwn(known, name)) {
      fail(`The option \`${shortened(name)}\` is not available. The options are ${Object.keys(known).join(", ")}.`);
    }
    const allowed = known[name];
    const { least, most } = allowed;
    if (isArray(allowed) ? !allowed.includes(value) : !(isSafeInteger(value) && value >= least && value <= most)) {
      const choices = isArray(allowed) ? allowed.map((each) => JSON.stringify(each)).join(", ") : `${least} to ${most}`;
      fail(`The option \`${name}\` takes ${choices}, not ${shortened(toText(value))}.`);
    }
  }
  return fromEntries(given);
}

// The digits of `size * 10 ** places`. As in `Intl`, the shortest decimal form is rounded, with a half going up.
function scaledDigits(size, places) {
  const [mantissa, exponent = 0] = toText(size).split("e");
  const [integer, fraction = ""] = mantissa.split(".");
  const shift = +exponent + places - fraction.length;
  const digits = whole(integer + fraction + "0".repeat(Math.max(shift, 0)), 3);
  if (shift >= 0) return digits.replace(/^0+/, "");
  return `${BigInt(digits.slice(0, shift) || 0) + (digits.at(shift) >= "5" ? 1n : 0n)}`;
}

function localNumber(number, locale, given) {
  const options = checkedOptions(locale, given, NUMBER_OPTIONS);
  const { style, currency } = options;
  if (style === "currency" && !currency) fail('The style "currency" needs an option such as `currency: "USD"`.');
  const cents = style === "currency" && currency !== "JPY" && currency !== "KRW" ? 2 : 0;
  const least = options.minimumFractionDigits ?? Math.min(cents, options.maximumFractionDigits ?? cents);
  const most = options.maximumFractionDigits ?? Math.max(least, style === "currency" || style === "percent" ? cents : 3);
  if (least > most) fail("`minimumFractionDigits` is more than `maximumFractionDigits`.");
  const negative = number < 0 || Object.is(number, -0);
  let text = number !== number ? "NaN" : "∞";
  if (typeof number === "bigint" || isFinite(number)) {
    const scaled = scaledDigits(negative ? -number : number, most + (style === "percent" ? 2 : 0));
    const digits = scaled.padStart(most + (options.minimumIntegerDigits ?? 1), "0");
    const point = digits.length - most;
    const fraction = digits.slice(point).replace(/0+$/, "").padEnd(least, "0");
    text = "";
    for (let end = point; end > 0; end -= 3) {
      text = digits.slice(Math.max(end - 3, 0), end) + (text && options.useGrouping !== false ? "," : "") + text;
    }
    if (fraction) text += `.${fraction}`;
  }
  const sign = style === "currency" ? (CURRENCY_SIGNS[currency] ?? `${currency}\u00a0`) : "";
  return `${negative ? "-" : ""}${sign}${text}${style === "percent" ? "%" : ""}`;
}

const twoDigits = (number) => `${number % 100}`.padStart(2, "0");
const inDigits = (number, form) => form && (form === "2-digit" ? twoDigits(number) : `${number}`);
const inLetters = (name, form) => form && (form === "short" ? name.slice(0, 3) : name);
const joinedParts = (parts, separator) => parts.filter(Boolean).join(separator);

function localDay(date, options) {
  if (options.year && options.day && !options.month) fail("The options `year` and `day` need `month` too.");
  const weekday = inLetters(WEEKDAYS[date.getUTCDay()], options.weekday);
  const year = inDigits(date.getUTCFullYear(), options.year);
  const day = inDigits(date.getUTCDate(), options.day);
  if (!options.month) return joinedParts([day, year, weekday], " ");
  const month = date.getUTCMonth();
  const text = DIGITS.includes(options.month)
    ? joinedParts([inDigits(month + 1, options.month), day, year], "/")
    : joinedParts([inLetters(MONTHS[month], options.month), joinedParts([day, year], ", ")], " ");
  return day ? joinedParts([weekday, text], ", ") : joinedParts([text, weekday], " ");
}

function localTime(date, { hour, minute, second, hour12 = true }) {
  if (hour && second && !minute) fail("The options `hour` and `second` need `minute` too.");
  const hours = date.getUTCHours();
  const parts = [
    hour && (hour12 ? inDigits(hours % 12 || 12, hour) : twoDigits(hours)),
    minute && inDigits(date.getUTCMinutes(), hour || second ? "2-digit" : "numeric"),
    second && inDigits(date.getUTCSeconds(), minute ? "2-digit" : "numeric"),
  ];
  return joinedParts([joinedParts(parts, ":"), hour && hour12 && (hours < 12 ? "AM" : "PM")], " ");
}

function localDate(moment, locale, given, showsDay, showsTime) {
  const chosen = checkedOptions(locale, given, DATE_OPTIONS);
  const date = dateOf(moment);
  if (isNaN(date.getTime())) return "Invalid Date";
  spend(100);
  const options = { ...DATE_STYLES[chosen.dateStyle], ...TIME_STYLES[chosen.timeStyle], ...chosen };
  const hasDay = options.weekday || options.year || options.month || options.day;
  const hasTime = options.hour || options.minute || options.second;
  if (!(showsDay && hasDay) && !(showsTime && hasTime)) {
    if (showsDay) options.year = options.month = options.day = "numeric";
    if (showsTime) options.hour = options.minute = options.second = "numeric";
  }
  const time = joinedParts([localTime(date, options), options.timeZoneName && "UTC"], " ");
  const weekdayAlone = options.weekday && !options.month && !options.day && !options.year && !options.timeZoneName;
  return joinedParts([localDay(date, options), time], options.month === "long" ? " at " : weekdayAlone ? " " : ", ");
}
