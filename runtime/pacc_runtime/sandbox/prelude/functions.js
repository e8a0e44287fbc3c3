// The metered functions, by the name that an expression calls them by.

// The operand of `...` in a list or a call.
function $items(value) {
  if (isArray(value)) return whole(value, 1);
  if (typeof value === "string") return [...whole(value, 3)];
  if (value instanceof Collection) return membersOf(value);
  fail(`A list or a text is needed here, not ${kindOf(value)}.`);
}

function keysOf(value) {
  if (value == null) fail(`An object is needed here, not ${value}.`);
  needAll(value);
  if (typeof value === "string" || isArray(value)) spend(value.length * 4);
  const keys = Object.keys(value);
  return whole(keys, keys.length > 16 ? 5 : 2);
}

// The operand of `...` in an object.
function $fields(value) {
  if (value == null) return value;
  const keys = keysOf(value);
  if (typeof value === "object" && !isArray(value)) return value;
  return fromEntries(keys.map((key) => [key, value[key]]));
}

// The rest of a destructured object.
function $without(value, taken) {
  return fromEntries(entriesOf(value).filter((entry) => indexIn(taken, entry[0]) < 0));
}

function entriesOf(value) {
  spend(8);
  return whole(keysOf(value), 3).map((key) => [key, value[key]]);
}

function checkedEntry(entry) {
  if (typeof entry === "object" && entry !== null) return entry;
  fail(`An entry is a list of a key and a value, not ${kindOf(entry)}.`);
}

function fromEntries(entries) {
  const object = {};
  spend(10);
  for (const entry of whole($items(entries), 4)) object[$key(checkedEntry(entry)[0])] = entry[1];
  return object;
}

function groupBy(items, callback) {
  const groups = {};
  // A copy, since the callback may add to the list.
  const list = whole($items(items), 4).slice();
  paidFor(callback, list.length);
  for (let index = 0; index < list.length; index++) {
    const key = $key(callback(list[index], index));
    if (hasOwn(groups, key)) groups[key].push(list[index]);
    else groups[key] = [list[index]];
  }
  return groups;
}

function blankList(length) {
  if (!(length >= 0) || length % 1 !== 0) fail(`A list cannot have the length ${length}.`);
  spend(15 + length);
  return Array.from({ length });
}

function listFrom(source, callback) {
  let list;
  const iterable = isArray(source) || typeof source === "string" || source instanceof Collection;
  if (source == null || iterable) list = $items(source).slice();
  else list = blankList(Math.max(Math.trunc(toCount(source.length)) || 0, 0)).map((_, index) => source[index]);
  if (callback === undefined) return whole(list, 2);
  paidFor(callback, list.length);
  return whole(list, 2).map((item, index) => callback(item, index));
}

function extreme(values, sign) {
  let best = -sign * Infinity;
  for (let index = 0; index < values.length; index++) {
    const number = $number(values[index]);
    if (number !== number || (sign > 0 ? isLess(best, number) : isLess(number, best))) best = number;
  }
  spend(values.length * 2);
  return best;
}

function parseWhole(value, base) {
  const text = whole(toText(value), 1 / 2);
  const radix = toCount(base);
  const number = parseInt(text, radix);
  if (!(Math.abs(number) > SAFE)) return number;
  const [, sign, prefix, rest] = /^([-+]?)(0x)?([^]*)/i.exec(text.trim());
  const hex = radix === 16 || (!radix && prefix);
  if (!hex && radix && radix !== 10) fail("`parseInt` reads an integer beyond 2^53 in base 10 or 16 only.");
  const big = $big(hex ? `0x${/^[\da-f]+/i.exec(rest)[0]}` : /^\d+/.exec(rest)[0]);
  return sign === "-" ? -big : big;
}

function parseReal(value) {
  const text = whole(toText(value), 1 / 2);
  const number = parseFloat(text);
  const digits = Math.abs(number) > SAFE && /^([-+]?\d+)(?![\d.e])/i.exec(text.trim());
  return digits ? $big(digits[1]) : number;
}

const onText = (native) => (value) => made(native(whole(toText(value), 1)));
const rounding = (native) => (value) => {
  const number = $number(value);
  return typeof number === "bigint" ? number : native(number);
};

// These take their arguments as one list, which may be longer than a call can be.
const VARIADIC = {
  Array: (values) => (values.length === 1 && $typeof(values[0]) === "number" ? blankList(Number(values[0])) : values),
  "Array.of": (values) => values,
  "Date.UTC": timeFromParts,
  "Math.hypot": (values) => Math.hypot(...whole(values, 3).map(toFloat)),
  "Math.max": (values) => extreme(values, 1),
  "Math.min": (values) => extreme(values, -1),
  Number: (values) => (values.length ? $number(values[0]) : 0),
  "Object.assign": (values) => fromEntries(values.flatMap((value) => entriesOf(value ?? {}))),
  String: (values) => (values.length ? toText(values[0]) : ""),
  "String.fromCharCode": (values) => String.fromCharCode(...whole(values, 3).map(toFloat)),
  "String.fromCodePoint": (values) => String.fromCodePoint(...whole(values, 3).map(toFloat)),
};

const FUNCTIONS = {
  "Array.from": listFrom,
  "Array.isArray": isArray,
  Boolean,
  "Date.parse": (value) => parseDate(toText(value)),
  "JSON.parse": parseJson,
  "JSON.stringify": stringify,
  "Map.groupBy": groupIntoMap,
  "Math.abs": (value) => {
    const number = $number(value);
    return number < 0 ? -number : number;
  },
  "Math.atan2": (y, x) => Math.atan2(toFloat(y), toFloat(x)),
  "Math.pow": $pow,
  "Math.sign": (value) => Math.sign(Number($number(value))),
  "Number.isFinite": (value) => typeof value === "bigint" || Number.isFinite(value),
  "Number.isInteger": (value) => typeof value === "bigint" || Number.isInteger(value),
  "Number.isNaN": Number.isNaN,
  "Number.isSafeInteger": isSafeInteger,
  "Number.parseFloat": parseReal,
  "Number.parseInt": parseWhole,
  "Object.entries": entriesOf,
  "Object.fromEntries": fromEntries,
  "Object.groupBy": groupBy,
  "Object.hasOwn": (value, key) => owns(typeof value === "string" ? touch(value) : value, $key(key)),
  "Object.is": (a, b) => (typeof a === "string" ? $same(a, b) : Object.is(a, b)),
  "Object.keys": keysOf,
  "Object.values": (value) => whole(keysOf(value), 1).map((key) => value[key]),
  decodeURI: onText(decodeURI),
  decodeURIComponent: onText(decodeURIComponent),
  encodeURI: onText(encodeURI),
  encodeURIComponent: onText(encodeURIComponent),
  isFinite: (value) => FUNCTIONS["Number.isFinite"]($number(value)),
  isNaN: (value) => Number.isNaN($number(value)),
  parseFloat: parseReal,
  parseInt: parseWhole,
};
for (const name of ["ceil", "floor", "round", "trunc"]) FUNCTIONS[`Math.${name}`] = rounding(Math[name]);
for (const name of "acos asin atan cbrt cos cosh exp expm1 log log10 log1p log2 sin sinh sqrt tan tanh".split(" ")) {
  FUNCTIONS[`Math.${name}`] = (value) => Math[name](toFloat(value));
}

function $call(name, values) {
  const fixed = FUNCTIONS[name];
  return fixed ? fixed(values[0], values[1], values[2]) : VARIADIC[name](values);
}
