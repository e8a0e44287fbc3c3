// Ordering texts without a locale, and sorting. Every sort is stable and works on a copy.

// Sorting meets each text many times. Both maps last for one expression.
const collationKeys = new Map();
const numericCollationKeys = new Map();

// The letters, then the letters with their accents.
function collationKey(text, numeric) {
  const plain = /^[ -~]*$/.test(whole(text, 1 / 2));
  spend(plain && !numeric ? 12 : 50 + text.length * 4);
  let lower = (plain ? text : normalized(text, "NFD")).toLowerCase();
  if (numeric) lower = lower.replace(/\d+/g, (digits) => whole(digits, 20).padStart(30, "0"));
  return `${plain ? lower : lower.replace(/[\u0300-\u036f]/g, "")}\0${lower}`;
}

function keptCollationKey(text, numeric) {
  spend(4 + text.length / 8);
  const keys = numeric ? numericCollationKeys : collationKeys;
  if (!keys.has(text)) keys.set(text, collationKey(text, numeric));
  return keys.get(text);
}

// Letters first, then accents, then lower case before upper.
function collate(a, b, options) {
  const x = keptCollationKey(a, options?.numeric);
  const y = keptCollationKey(b, options?.numeric);
  if (options?.sensitivity === "base") return $order(made(x.split("\0", 1)[0]), made(y.split("\0", 1)[0]));
  return $order(x, y) || (options?.sensitivity === "accent" ? 0 : $order(b, a));
}

// Says that a comparator orders by keys, each a list of a kind, a direction and a callback.
function $keyed(comparator, keys) {
  comparator.keys = keys;
  return comparator;
}

function rounds(count) {
  return Math.max(Math.log2(count + 1) - 1, 1);
}

function sorted(list, comparator) {
  spend(60);
  if (comparator === undefined) {
    if (whole(list, 2).every((item) => typeof item === "string")) return sortedTexts(list);
    const present = whole(list, 4).filter((item) => item !== undefined);
    const texts = present.map((item) => toText(item));
    const order = orderedBy(indexes(present), texts, "<", 1);
    return list.map((_, place) => present[order[place]]);
  }
  paidFor(comparator, 0);
  return sortedByKeys(list, comparator.keys) ?? list.toSorted(paidFor(comparator, list.length * rounds(list.length)));
}

function sortedTexts(texts) {
  const characters = texts.reduce((sum, text) => sum + text.length, 0);
  spend(texts.length * (2 + rounds(texts.length) / 2) + characters * (1 / 16 + rounds(texts.length) / 64));
  return texts.toSorted();
}

function indexes(list) {
  return whole(list, 2).map((_, index) => index);
}

// Undefined where only the comparator itself can say what the order is, or whether there is an error.
function sortedByKeys(list, keys) {
  if (!keys || list.length < 16 || list.includes(undefined)) return undefined;
  let order = indexes(list);
  for (const [kind, direction, callback] of keys.toReversed()) {
    const column = keyColumn(list, kind, callback);
    if (!column) return undefined;
    order = orderedBy(order, column, kind, direction);
  }
  return order.map((index) => list[index]);
}

function keyColumn(list, kind, callback) {
  let column;
  try {
    column = whole(list, 2).map(paidFor(callback, list.length));
  } catch (error) {
    if (fuel < 0 || !(error instanceof Fault || error instanceof TypeError)) throw error;
    return undefined;
  }
  if (kind !== "-" && column.every((key) => typeof key === "string")) return column;
  if (kind === "localeCompare") return undefined;
  const numbers = column.every((key) => typeof key === "boolean" || (typeof key === "number" && key - key === 0));
  if (numbers) return column;
  return isFirstFormat ? undefined : ranks(column, kind);
}

// Plain numbers in the order of dates, of numerals or of integers beyond 2^53.
function ranks(column, kind) {
  const isNumeric = (key) =>
    key instanceof Moment || $typeof(key) === "number" || (kind === "-" && typeof key === "string");
  if (!whole(column, 4).every(isNumeric)) return undefined;
  const numbers = column.map((key) => $number(key));
  if (numbers.every((key) => typeof key === "number" && key - key === 0)) return numbers;
  if (!numbers.every(isWhole)) return undefined;
  const bigs = numbers.map(fromAny);
  spend(bigs.length * rounds(bigs.length) * 4);
  const order = indexes(bigs).toSorted((a, b) => (bigs[a] < bigs[b] ? -1 : +(bigs[a] > bigs[b])));
  for (let place = 0, rank = 0; place < order.length; place++) {
    if (place && bigs[order[place]] !== bigs[order[place - 1]]) rank++;
    numbers[order[place]] = rank;
  }
  return numbers;
}

function orderedBy(order, column, kind, direction) {
  if (typeof column[0] !== "string") return orderedByNumber(order, column, direction);
  // The engine sorts plain texts many times faster than it calls a comparator.
  const groups = groupedBy(order, (index) => column[index]);
  let texts = sortedTexts(groups.keys);
  if (kind === "localeCompare") {
    const alike = groupedBy(texts.reverse(), (text) => collationKey(text, false));
    texts = ungrouped(alike, sortedTexts(alike.keys));
  }
  return ungrouped(groups, direction < 0 ? texts.reverse() : texts);
}

function groupedBy(items, keyOf) {
  const members = {};
  const keys = [];
  for (let index = 0; index < items.length; index++) {
    const key = keyOf(items[index]);
    if ((fuel -= 12 + key.length / 4) < 0) exhausted();
    if (hasOwn(members, key)) members[key].push(items[index]);
    else {
      members[key] = [items[index]];
      keys.push(key);
    }
  }
  return { members, keys };
}

function ungrouped({ members }, keys) {
  return keys.flatMap((key) => members[key]);
}

function orderedByNumber(order, column, direction) {
  spend(10 + order.length * (1 + rounds(order.length) * 2));
  return order.toSorted(direction > 0 ? (a, b) => column[a] - column[b] : (a, b) => column[b] - column[a]);
}
