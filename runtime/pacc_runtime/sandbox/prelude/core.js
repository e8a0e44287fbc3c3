// The meter, conversions and operators that compiled expressions call.
//
// Names that start with `$` are stored in IRs and journals, so they keep their meaning for ever.
// A step is under 100 ns, or 16 characters of new text. Native work is paid for before it starts, unless it is
// linear in something that is paid for already. Nothing changes a step's value: see containers.js.
// An integer beyond 2^53 is a BigInt, and no other value is.
"use strict";

const SAFE = Number.MAX_SAFE_INTEGER;
const MAX_LENGTH = 1 << 25;
const { isArray } = Array;
const { isSafeInteger } = Number;
const { hasOwn } = Object;

let fuel = 0;
// A run of the first journal format must fail again wherever it failed.
let isFirstFormat = false;
// Characters joined by `+` that the engine copies only when the result is first read.
let uncopied = 0;
// The left side of a `?.`, which is read again before anything else is evaluated.
let $t;

class Fault extends Error {}

function fail(message) {
  throw new Fault(message);
}

function exhausted() {
  const advice = isFirstFormat ? "" : " If it searches a list for each row, make a Set or an object of that list first.";
  fail(`The expression does too much work. Give it less data, or move the work into a tool.${advice}`);
}

function spend(steps) {
  // Written so that NaN would end the expression too.
  if (!((fuel -= steps) >= 0)) exhausted();
}

function spendOnText(length) {
  if (length > MAX_LENGTH) fail(`The expression makes a text of more than ${MAX_LENGTH} characters.`);
  if ((fuel -= 4 + length / 16) < 0) exhausted();
}

// Pays for a call that reads only a part of a text.
function touch(text) {
  const owed = text.length < uncopied ? text.length : uncopied;
  uncopied -= owed;
  if ((fuel -= 3 + owed / 16) < 0) exhausted();
  return text;
}

function descend(depth) {
  if (depth >= MAX_DEPTH) fail(`The expression makes a value nested more than ${MAX_DEPTH} levels deep.`);
  return depth + 1;
}

function kindOf(value) {
  if (value == null) return String(value);
  if (isArray(value)) return "a list";
  if (value instanceof Pattern) return "a regular expression";
  if (value instanceof Collection) return value instanceof ValueSet ? "a Set" : "a Map";
  if (value instanceof Moment) return "a Date";
  return typeof value === "object" ? "an object" : `a ${$typeof(value)}`;
}

function shortened(text) {
  return text.length > 60 ? `${text.slice(0, 57)}...` : text;
}

// Marks a callback with the steps that one call of it takes.
function $fn(cost, callback) {
  callback.cost = cost;
  return callback;
}

function paidFor(callback, calls) {
  if (typeof callback !== "function") fail(`A function such as \`x => x.id\` is needed, not ${kindOf(callback)}.`);
  spend(5 + calls * callback.cost);
  return callback;
}

// For a search, which may stop early.
function paidPerCall(callback) {
  const { cost } = paidFor(callback, 0);
  return (item, index, list) => ((fuel -= cost + 2) < 0 ? exhausted() : callback(item, index, list));
}

function spendOnPrinting(number) {
  const size = number < 0 ? -number : number;
  if (typeof number === "bigint") spend(size < 1e40 ? 10 : size < 1e300 ? 100 : 6000);
  else spend(size % 1 === 0 && size < 1e9 ? 5 : size > 1e-20 && size < 1e21 ? 10 : 80);
}

function toText(value, depth = 0) {
  switch (typeof value) {
    case "string":
      return value;
    case "number":
    case "bigint":
      spendOnPrinting(value);
      return `${value}`;
    case "object":
      if (isArray(value)) return joined(value, ",", descend(depth));
      if (value instanceof Pattern) return Pattern.textOf(value);
      if (value instanceof Collection) return value instanceof ValueSet ? "[object Set]" : "[object Map]";
      if (value instanceof Moment) return value.$toString();
      return value === null ? "null" : "[object Object]";
    default:
      return `${value}`;
  }
}

function joined(list, separator, depth) {
  spend(16 + list.length * 3);
  let length = 0;
  const texts = list.slice();
  for (let index = 0; index < list.length; index++) {
    const item = list[index];
    if (typeof item !== "string") texts[index] = item == null ? "" : toText(item, depth);
    length += texts[index].length;
  }
  spendOnText(length + separator.length * Math.max(list.length - 1, 0));
  return texts.join(separator);
}

// Where a number is wanted. For `+` and `==`, a Date is its text.
function toPrimitive(value) {
  if (typeof value !== "object" || value === null) return value;
  return value instanceof Moment ? value.$getTime() : toText(value);
}

function tooManyDigits() {
  fail(`The expression makes an integer of more than ${MAX_DIGITS} digits.`);
}

const TOO_LARGE = 10n ** BigInt(MAX_DIGITS);

// The engine orders a negative BigInt and a negative float by their sizes, unless those are close.
function isLess(a, b) {
  return typeof a !== typeof b && a < 0 && b < 0 && !isFirstFormat ? -a > -b : a < b;
}

function fromBig(big) {
  if (!isLess(big, -SAFE) && big <= SAFE) return Number(big);
  if (big >= TOO_LARGE || -big >= TOO_LARGE) tooManyDigits();
  spendOnPrinting(big);
  return big;
}

function $big(digits) {
  if (digits.length > MAX_DIGITS + 1) tooManyDigits();
  spend(5 + digits.length);
  return fromBig(BigInt(digits));
}

// A number, or a BigInt where a number would round an integer.
function $number(value) {
  if (typeof value === "number") return value;
  if (typeof value === "bigint") {
    spend(value < 1e40 && value > -1e40 ? 2 : 100);
    return value;
  }
  const primitive = toPrimitive(value);
  if (typeof primitive !== "string") return +primitive;
  spend(6 + primitive.length / 4);
  const number = +primitive;
  const rounded = Math.abs(number) > SAFE && /^(?:[-+]?\d+|0[xob][\da-f]+)$/i.test(primitive.trim());
  return rounded ? $big(primitive) : number;
}

function toFloat(value) {
  if (typeof value === "number") return value;
  const number = $number(value);
  const float = Number(number);
  if (typeof number === "bigint" && float != number) {
    fail(`The integer ${shortened(toText(number))} is beyond 2^53, and this operation would round it.`);
  }
  return float;
}

// A count or a position, which may be left out.
function toCount(value) {
  return value === undefined || typeof value === "number" ? value : Number($number(value));
}

function isWhole(number) {
  return typeof number === "bigint" || isSafeInteger(number);
}

// The slow path of arithmetic. `exact` may decline, by returning undefined.
function calculate(left, right, approximate, exact) {
  spend(14);
  const a = $number(left);
  const b = $number(right);
  if (typeof a === "number" && typeof b === "number") {
    const result = approximate(a, b);
    if (!(Math.abs(result) > SAFE)) return result;
  }
  const big = isWhole(a) && isWhole(b) ? exact(fromAny(a), fromAny(b)) : undefined;
  if (big !== undefined) return fromBig(big);
  const scales = (approximate === over || approximate === times) && (typeof a === "bigint" || typeof b === "bigint");
  const scaled = scales && !isFirstFormat ? scaledDown(a, b, approximate === over) : undefined;
  return scaled ?? approximate(toFloat(a), toFloat(b));
}

// Below this, a float can lie between an integer and the half that follows it.
const MAX_SCALED = 2 ** 51;

// A quotient or a product of an integer beyond 2^53, such as nanoseconds as milliseconds, if a float can hold it.
// It is on the same side of every integer and every half as the true value, so rounding it gives the true result.
function scaledDown(a, b, divides) {
  if (!a || !b || [a, b].some((number) => typeof number === "number" && !isFinite(number))) return undefined;
  spend(80);
  const [left, right] = [a, b].map(asFraction);
  if (divides) right.reverse();
  const [top, bottom] = [left[0] * right[0], left[1] * right[1]];
  if (top / bottom >= MAX_SCALED) {
    if (!isWhole(a) || !isWhole(b)) return undefined;
    fail(
      `The quotient of the integers ${shortened(toText(a))} and ${shortened(toText(b))} is too large to keep its ` +
        "fraction. `(a - a % b) / b` gives its whole part exactly.",
    );
  }
  // With 64 digits or more, and a last one that stands for any rest, the text is read as the nearest float.
  const places = 64 + Math.max(toText(bottom).length - toText(top).length, 0);
  const shifted = top * 10n ** BigInt(places);
  let size = +`${shifted / bottom}${shifted % bottom ? 1 : 0}e-${places + 1}`;
  const error = size > 0 && (size * 2) % 1 === 0 ? BigInt(size * 2) * bottom - 2n * top : 0n;
  if (error) size = nextFloat(size, error > 0n ? -1n : 1n);
  return a < 0 === b < 0 ? size : -size;
}

// A number's size, as it is written: `1e-6` is a millionth.
function asFraction(number) {
  const [mantissa, exponent = 0] = toText(number < 0 ? -number : number).split("e");
  const [integer, fraction = ""] = mantissa.split(".");
  const shift = exponent - fraction.length;
  return [BigInt(integer + fraction) * 10n ** BigInt(Math.max(shift, 0)), 10n ** BigInt(Math.max(-shift, 0))];
}

function nextFloat(size, direction) {
  const float = new Float64Array([size]);
  new BigInt64Array(float.buffer)[0] += direction;
  return float[0];
}

function fromAny(whole) {
  spendOnPrinting(whole);
  return BigInt(whole);
}

const plus = (a, b) => a + b;
const minus = (a, b) => a - b;
const times = (a, b) => a * b;
const over = (a, b) => a / b;
const modulo = (a, b) => a % b;
const power = (a, b) => a ** b;
const exactOver = (a, b) => (b !== 0n && a % b === 0n ? a / b : undefined);
const exactModulo = (a, b) => (b !== 0n ? a % b : undefined);

function exactPower(a, b) {
  if (b < 0n) return undefined;
  if (b > 0n && !(Math.log10(Math.abs(Number(a))) * Number(b) <= MAX_DIGITS)) tooManyDigits();
  return a ** b;
}

function $add(a, b) {
  if (typeof a === "number" && typeof b === "number") {
    const sum = a + b;
    if (sum <= SAFE && sum >= -SAFE) return sum;
  } else {
    if (typeof a === "object" && a !== null) a = toText(a);
    if (typeof b === "object" && b !== null) b = toText(b);
    if (typeof a === "string") return concatenate(a, typeof b === "string" ? b : toText(b));
    if (typeof b === "string") return concatenate(toText(a), b);
  }
  return calculate(a, b, plus, plus);
}

function concatenate(a, b) {
  const length = a.length + b.length;
  const lazy = length > 9000 && length <= MAX_LENGTH;
  if (lazy) uncopied += length;
  fuel -= 4;
  spendOnText(lazy ? 256 : length);
  return a + b;
}

function $sub(a, b) {
  const result = typeof a === "number" && typeof b === "number" ? a - b : NaN;
  return result <= SAFE && result >= -SAFE ? result : calculate(a, b, minus, minus);
}

function $mul(a, b) {
  const result = typeof a === "number" && typeof b === "number" ? a * b : NaN;
  return result <= SAFE && result >= -SAFE ? result : calculate(a, b, times, times);
}

function $div(a, b) {
  return typeof a === "number" && typeof b === "number" ? a / b : calculate(a, b, over, exactOver);
}

function $mod(a, b) {
  const plain = typeof a === "number" && typeof b === "number" && a <= SAFE && a >= -SAFE;
  return plain ? a % b : calculate(a, b, modulo, exactModulo);
}

function $pow(a, b) {
  return calculate(a, b, power, exactPower);
}

// A comparator's `a - b`, of which only the sign matters.
function $gap(a, b) {
  return typeof a === "number" && typeof b === "number" ? a - b : Number($sub(a, b));
}

// An operand of a bitwise operator.
function $bits(value) {
  return toFloat(value);
}

function $typeof(value) {
  return typeof value === "bigint" ? "number" : typeof value;
}

function $same(a, b) {
  if (typeof a === "string") {
    if (a.length > 64 && typeof b === "string" && a.length === b.length) spend(a.length / 64);
  } else if (typeof a === "bigint" || typeof b === "bigint") {
    spend(8);
    return $typeof(a) === $typeof(b) && a == b;
  }
  return a === b;
}

function $alike(a, b) {
  if (a == null || b == null) return a == null && b == null;
  fuel -= 3;
  if (typeof a === "string" && typeof b === "string" && a.length <= 64) return a === b;
  if ($typeof(a) === $typeof(b)) return $same(a, b);
  return $order(a instanceof Moment ? toText(a) : a, b instanceof Moment ? toText(b) : b) === 0;
}

// Negative, zero or positive as `a` is less than, equal to or greater than `b`. Otherwise NaN.
function $order(a, b) {
  if (typeof a === "string" && typeof b === "string") {
    if (a.length > 32 && b.length > 32) spend(Math.min(a.length, b.length) / 32);
  } else if (typeof a !== "number" || typeof b !== "number") {
    spend(16);
    a = toPrimitive(a);
    b = toPrimitive(b);
    if (typeof a === "string" && typeof b === "string") return $order(a, b);
    a = $number(a);
    b = $number(b);
    if (typeof a !== typeof b) return isLess(a, b) ? -1 : isLess(b, a) ? 1 : a == b ? 0 : NaN;
  }
  return a < b ? -1 : a > b ? 1 : a == b ? 0 : NaN;
}

function $key(value) {
  if (typeof value === "number" && (value | 0) === value) return value;
  const key = typeof value === "string" ? value : toText(value);
  if ((fuel -= 2 + key.length / 8) < 0) exhausted();
  return key;
}

// Reads what a value holds itself, and never what it inherits.
function $get(target, name) {
  const key = $key(name);
  if (target == null) fail(`Cannot read the field \`${shortened(`${key}`)}\` of ${target}.`);
  if (typeof target === "string") touch(target);
  return owns(target, key) || (key === "size" && target instanceof Collection) ? target[key] : undefined;
}

function $in(key, target) {
  if (typeof target !== "object" || target === null) {
    fail(`\`in\` needs an object or a list on its right, not ${kindOf(target)}.`);
  }
  return owns(target, $key(key));
}
