// The metered methods. Each is installed under its name with a `$` in front, which is all that compiled code calls.

function made(text) {
  spendOnText(text.length);
  return text;
}

function madeList(list) {
  spend(3 + list.length);
  return list;
}

// For native work that is linear in the text.
function whole(text, perCharacter) {
  spend(4 + text.length * perCharacter);
  return text;
}

function toNeedle(value) {
  return value instanceof Pattern ? value : toText(value);
}

function toPlainNeedle(value) {
  if (value instanceof Pattern) fail("This method takes a text. For a regular expression, use `test` or `match`.");
  return toText(value);
}

function toGlobal(needle, method) {
  if (needle instanceof Pattern && !Pattern.isGlobal(needle)) {
    fail(`\`${method}\` needs a regular expression with the \`g\` flag.`);
  }
  return needle;
}

function padding(text, width, filler) {
  const length = toCount(width);
  spend(10 + (filler === undefined ? 0 : Math.max(length || 0, 0) / 8));
  spendOnText(length > text.length ? length : text.length);
  return [length, filler === undefined ? " " : touch(toText(filler))];
}

// The engine sorts each run of combining marks in quadratic time.
function normalized(text, form) {
  spend(15);
  if (/[\p{M}\uff9e\uff9f]{200}/u.test(whole(text, 1))) fail("The text has too many combining marks in a row.");
  return made(text.normalize(form));
}

const STRING_METHODS = {
  at(index) { return touch(this).at(toCount(index)); },
  charAt(index) { return touch(this).charAt(toCount(index)); },
  charCodeAt(index) { return touch(this).charCodeAt(toCount(index)); },
  codePointAt(index) { return touch(this).codePointAt(toCount(index)); },
  concat(...others) { return others.reduce((text, other) => concatenate(text, touch(toText(other))), this); },
  endsWith(end, at) { return touch(this).endsWith(whole(toPlainNeedle(end), 1 / 32), toCount(at)); },
  includes(needle, from) { return find(this, toPlainNeedle(needle), toCount(from)) >= 0; },
  indexOf(needle, from) { return find(this, toText(needle), toCount(from)); },
  lastIndexOf(needle, from) { return findLast(this, toText(needle), toCount(from)); },
  localeCompare(other, _locale, options) { return collate(this, toText(other), options); },
  match(value) {
    const pattern = toPattern(value, "");
    if (!Pattern.isGlobal(pattern)) return firstMatch(pattern, this);
    const found = everyMatch(pattern, this, (match) => match[0]);
    return found.length ? found : null;
  },
  matchAll(value) { return everyMatch(toGlobal(toPattern(value, "g"), "matchAll"), this, madeList); },
  normalize(form) { return normalized(this, form === undefined ? "NFC" : shortened(toText(form))); },
  padEnd(width, filler) { return this.padEnd(...padding(this, width, filler)); },
  padStart(width, filler) { return this.padStart(...padding(this, width, filler)); },
  repeat(value) {
    const count = Math.trunc(toCount(value)) || 0;
    if (count < 0) fail("`repeat` needs a count of zero or more.");
    spendOnText(this === "" ? 0 : this.length * count);
    return this.repeat(count);
  },
  replace(value, replacement) {
    return replace(this, toNeedle(value), replacement, value instanceof Pattern && Pattern.isGlobal(value));
  },
  replaceAll(value, replacement) { return replace(this, toGlobal(toNeedle(value), "replaceAll"), replacement, true); },
  search(value) { return firstMatch(toPattern(value, ""), this)?.index ?? -1; },
  slice(start, end) { return made(touch(this).slice(toCount(start), toCount(end))); },
  split(separator, limit) {
    const pieces = separator === undefined ? [this] : split(this, toNeedle(separator));
    return limit === undefined ? pieces : pieces.slice(0, toCount(limit) >>> 0);
  },
  startsWith(start, at) { return touch(this).startsWith(whole(toPlainNeedle(start), 1 / 32), toCount(at)); },
  substr(start, length) { return made(touch(this).substr(toCount(start), toCount(length))); },
  substring(start, end) { return made(touch(this).substring(toCount(start), toCount(end))); },
  toLowerCase() { return whole(this, 1 / 3).toLowerCase(); },
  toUpperCase() { return whole(this, 1 / 3).toUpperCase(); },
  trim() { return whole(this, 1 / 16).trim(); },
  trimEnd() { return whole(this, 1 / 16).trimEnd(); },
  trimStart() { return whole(this, 1 / 16).trimStart(); },
};
STRING_METHODS.trimLeft = STRING_METHODS.trimStart;
STRING_METHODS.trimRight = STRING_METHODS.trimEnd;
STRING_METHODS.toLocaleLowerCase = STRING_METHODS.toLowerCase;
STRING_METHODS.toLocaleUpperCase = STRING_METHODS.toUpperCase;

function flattened(list, levels, into, depth) {
  spend(5 + list.length * 2.5);
  for (let index = 0; index < list.length; index++) {
    const item = list[index];
    if (levels >= 1 && isArray(item)) flattened(item, levels - 1, into, descend(depth));
    else into.push(item);
  }
  return into;
}

// Pays for the search of a list that `search` made, and returns what it found.
function searched(list, item, search, scanned) {
  const long = typeof item === "string" && item.length > 64;
  if (long) spend(list.reduce((sum, other) => sum + (other?.length === item.length ? item.length / 64 : 2), 0));
  if (typeof item === "bigint") spend(list.length * (item < 1e40 && item > -1e40 ? 0.2 : 6));
  const found = search();
  spend(10 + scanned(found) / 6);
  return found;
}

function indexIn(list, item, from) {
  return searched(list, item, () => list.indexOf(item, toCount(from)), (at) => (at < 0 ? list.length : at));
}

const LIST_METHODS = {
  at(index) { return this.at(toCount(index)); },
  concat(...others) {
    spend(others.reduce((sum, other) => sum + 2 + (isArray(other) ? other.length : 0), 15 + this.length));
    return this.concat(...others);
  },
  entries() { return whole(this, 4).map((item, index) => [index, item]); },
  every(test) { return this.every(paidPerCall(test)); },
  fill(value, start, end) { return madeList(this).slice().fill(value, toCount(start), toCount(end)); },
  filter(test) { return this.filter(paidFor(test, this.length)); },
  find(test) { return this.find(paidPerCall(test)); },
  findIndex(test) { return this.findIndex(paidPerCall(test)); },
  findLast(test) { return this.findLast(paidPerCall(test)); },
  findLastIndex(test) { return this.findLastIndex(paidPerCall(test)); },
  flat(levels) { return flattened(this, toCount(levels) ?? 1, [], 0); },
  flatMap(callback) { return flattened((visited = this).map(paidFor(callback, this.length)), 1, [], 0); },
  includes(item, from) {
    return item !== item ? madeList(this).includes(item, toCount(from)) : indexIn(this, item, from) >= 0;
  },
  indexOf(item, from) { return indexIn(this, item, from); },
  join(separator) { return joined(this, separator === undefined ? "," : toText(separator), 0); },
  keys() { return whole(this, 2).map((_, index) => index); },
  lastIndexOf(item, ...from) {
    const start = from.length ? toCount(from[0]) : -1;
    return searched(this, item, () => this.lastIndexOf(item, start), (at) => this.length - at);
  },
  map(callback) { return (visited = this).map(paidFor(callback, this.length)); },
  pop() { return this.at(-1); },
  reduce(callback, ...start) { return this.reduce(paidFor(callback, reducible(this, start)), ...start); },
  reduceRight(callback, ...start) { return this.reduceRight(paidFor(callback, reducible(this, start)), ...start); },
  reverse() { return madeList(this).toReversed(); },
  shift() { return this[0]; },
  slice(start, end) { return madeList(this.slice(toCount(start), toCount(end))); },
  some(test) { return this.some(paidPerCall(test)); },
  sort(comparator) { return sorted(this, comparator); },
  toSpliced(...given) {
    spend(15 + given.length * 2);
    return madeList(this).toSpliced(...given.slice(0, 2).map(toCount), ...given.slice(2));
  },
  values() { return this; },
  with(index, value) { return madeList(this).with(toCount(index), value); },
};
LIST_METHODS.toReversed = LIST_METHODS.reverse;
LIST_METHODS.toSorted = LIST_METHODS.sort;

function reducible(list, start) {
  if (!list.length && !start.length) fail("`reduce` of an empty list needs a starting value as its second argument.");
  return list.length;
}

function printed(number, method, digits) {
  spend(digits > 20 ? 100 : 6);
  spendOnPrinting(number);
  return made(number[method](toCount(digits)));
}

const NUMBER_METHODS = {
  toExponential(digits) { return printed(toFloat(this), "toExponential", toCount(digits)); },
  toFixed(value) {
    const digits = toCount(value);
    if (typeof this === "number") return printed(this, "toFixed", digits);
    return toText(this) + printed(0, "toFixed", digits).slice(1);
  },
  toLocaleString(locale, options) { return localNumber(this, locale, options); },
  toPrecision(digits) { return printed(toFloat(this), "toPrecision", toCount(digits)); },
  toString(radix) { return radix === undefined ? toText(this) : printed(this, "toString", toCount(radix)); },
};

const PATTERN_METHODS = {
  exec(text) { return firstMatch(this, toText(text)); },
  test(text) { return firstMatch(this, toText(text)) !== null; },
};

const COMMON_METHODS = {
  hasOwnProperty(key) { return owns(this, $key(key)); },
  toString() { return toText(this); },
  valueOf() { return this; },
};
