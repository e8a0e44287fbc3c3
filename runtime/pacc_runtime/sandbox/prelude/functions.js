// The metered functions, by the name that an expression calls them by, and JSON in both directions.

// The operand of `...` in a list or a call.
function $items(value) {
  if (isArray(value)) return whole(value, 1);
  if (typeof value === "string") return [...whole(value, 3)];
  fail(`A list or a text is needed here, not ${kindOf(value)}.`);
}

function keysOf(value) {
  if (value == null) fail(`An object is needed here, not ${value}.`);
  if (typeof value === "string" || isArray(value)) spend(value.length * 4);
  return whole(Object.keys(value), 2);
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
  return whole(keysOf(value), 3).map((key) => [key, value[key]]);
}

function fromEntries(entries) {
  const object = {};
  for (const entry of whole($items(entries), 4)) {
    if (typeof entry !== "object" || entry === null) fail(`An entry is a list of a key and a value, not ${kindOf(entry)}.`);
    object[$key(entry[0])] = entry[1];
  }
  return object;
}

function groupBy(items, callback) {
  const groups = {};
  const list = whole($items(items), 4);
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
  spend(3 + length);
  return Array.from({ length });
}

function listFrom(source, callback) {
  let list;
  if (source == null || isArray(source) || typeof source === "string") list = $items(source).slice();
  else list = blankList(Math.max(Math.trunc(toCount(source.length)) || 0, 0)).map((_, index) => source[index]);
  if (callback === undefined) return whole(list, 1);
  paidFor(callback, list.length);
  return whole(list, 2).map((item, index) => callback(item, index));
}

function extreme(values, sign) {
  let best = -sign * Infinity;
  for (let index = 0; index < values.length; index++) {
    const number = $number(values[index]);
    if (number !== number || (sign > 0 ? number > best : number < best)) best = number;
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
  if (!hex && radix && radix !== 10) fail(`\`parseInt\` reads an integer beyond 2^53 in base 10 or 16 only.`);
  const big = $big(hex ? `0x${/^[\da-f]+/i.exec(rest)[0]}` : /^\d+/.exec(rest)[0]);
  return sign === "-" ? -big : big;
}

function parseReal(value) {
  const text = whole(toText(value), 1 / 2);
  const number = parseFloat(text);
  const digits = Math.abs(number) > SAFE && /^([-+]?\d+)(?![\d.e])/i.exec(text.trim());
  return digits ? $big(digits[1]) : number;
}

function reviveBig(_key, value, context) {
  if (typeof value !== "number" || (value <= SAFE && value >= -SAFE)) return value;
  return /[.e]/i.test(context.source) ? value : $big(context.source);
}

function parseJson(value) {
  const text = whole(toText(value), 1);
  try {
    return /(?:^|[^.\d])\d{16}/.test(text) ? JSON.parse(whole(text, 3), reviveBig) : JSON.parse(text);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    fail(`\`JSON.parse\` got text that is not JSON (${error.message}): ${shortened(text)}`);
  }
}

// Pays for printing a value, in which a shared part counts each time that it appears.
// Returns whether the value holds a number beyond 2^53. A result must be JSON throughout.
function survey(value, depth, perValue, isResult) {
  if ((fuel -= perValue) < 0) exhausted();
  let large = false;
  switch (typeof value) {
    case "string":
      if ((fuel -= value.length / 6) < 0) exhausted();
      if (isResult && !value.isWellFormed()) notJson("half of a character (a lone surrogate)", depth);
      return false;
    case "number":
      if ((value | 0) === value) return false;
      if (isResult && !isFinite(value)) notJson(`\`${value}\``, depth);
    // falls through
    case "bigint":
      spendOnPrinting(value);
      return value > SAFE || value < -SAFE;
    case "boolean":
      return false;
    case "object":
      if (value === null) return false;
      depth = descend(depth);
      fuel -= 4 + depth / 8;
      if (isArray(value)) {
        for (let index = 0; index < value.length; index++) {
          large = survey(value[index], depth, perValue, isResult) || large;
        }
      } else {
        if (isResult && value instanceof Pattern) notJson("a regular expression", depth - 1);
        for (const key in value) {
          fuel -= 2 + key.length / 6;
          if (isResult && !key.isWellFormed()) notJson("half of a character (a lone surrogate)", depth);
          if (isResult && value[key] === undefined) notJson(`\`undefined\` in the field \`${shortened(key)}\``, depth);
          large = survey(value[key], depth, perValue, isResult) || large;
        }
      }
      return large;
    default:
      if (isResult) notJson(`\`${typeof value}\``, depth);
      return false;
  }
}

function notJson(what, depth) {
  const advice = what.startsWith("`undefined") ? " A field may be missing; `?? null` gives it a value." : "";
  fail(`The expression's result ${depth ? "holds" : "is"} ${what}, which is not JSON.${advice}`);
}

function exactDigits(_key, value) {
  return typeof value === "bigint" ? JSON.rawJSON(`${value}`) : value;
}

// A large float keeps its exponent, or it would be read back as an integer with invented digits.
function exactNumbers(key, value) {
  const large = typeof value === "number" && Math.abs(value) > SAFE;
  return large ? JSON.rawJSON(value.toExponential()) : exactDigits(key, value);
}

function resultJson(value) {
  const before = fuel;
  if (!survey(value, 0, 5, true)) return JSON.stringify(value);
  spend((before - fuel) / 2);
  return JSON.stringify(value, exactNumbers);
}

function stringify(value, keys, space) {
  const indent = typeof space === "string" ? touch(space).slice(0, 10) : typeof space === "number" ? space : 0;
  const before = fuel;
  const large = survey(value, 0, 5, false);
  const cost = before - fuel;
  if (indent) spend(cost / 2 + indentation(value, 0) * (indent.length ?? Math.min(Math.max(indent, 0), 10)));
  if (!isArray(keys)) return JSON.stringify(value, large ? (spend(cost / 2), exactDigits) : null, indent);
  const names = whole(keys, 4).map($key);
  spend(cost * (2 + names.length / 2));
  const pick = (key, item) => {
    if (typeof item !== "object" || item === null || isArray(item)) return exactDigits(key, item);
    return fromEntries(names.map((name) => [name, $get(item, name)]));
  };
  return JSON.stringify(value, pick, indent);
}

// The steps that one character of indentation per level costs.
function indentation(value, depth) {
  let steps = depth / 8;
  if (typeof value === "object") for (const key in value) steps += indentation(value[key], depth + 1);
  return steps;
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
  "JSON.parse": parseJson,
  "JSON.stringify": stringify,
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
  "Object.hasOwn": (value, key) => hasOwn(typeof value === "string" ? touch(value) : value, $key(key)),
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
