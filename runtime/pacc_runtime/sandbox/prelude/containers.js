// Sets, maps, and changes to the containers that an expression made.
//
// A step's value never changes. Before an expression's first change, every list and object in its inputs is
// marked as not extensible, so an expression that changes nothing pays nothing for the guard.

// The inputs of the running expression that may not be marked yet.
let unmarkedInputs = [];

// Linear in an input, which is paid for. The root comes last, so a kept input is marked whole or not at all.
function markAsGiven(value) {
  if (typeof value !== "object" || value === null || !Object.isExtensible(value)) return;
  const values = isArray(value) && !value[PART] ? value : Object.values(value);
  for (let index = 0; index < values.length; index++) {
    if (typeof values[index] === "object") markAsGiven(values[index]);
  }
  Object.preventExtensions(value);
}

// Whether a list or an object is the expression's own, and no part of a step's value.
function isMade(container) {
  while (unmarkedInputs.length) markAsGiven(unmarkedInputs.pop());
  return Object.isExtensible(container);
}

function changeable(container, action) {
  spend(3);
  if (isMade(container)) return container;
  const copy = isArray(container) ? "[...list]" : "{...object}";
  fail(`${action} would change a value of the plan, which an expression cannot do. Change a copy: \`${copy}\`.`);
}

// `Object.assign`, where its target is not a literal.
function $assignAll(target, ...sources) {
  if (kindOf(target) !== "an object") fail(`\`Object.assign\` changes an object, not ${kindOf(target)}.`);
  changeable(target, "`Object.assign`");
  for (const source of whole(sources, 2)) {
    for (const [key, value] of whole(entriesOf(source ?? {}), 4)) target[$key(key)] = value;
  }
  return target;
}

// These are taken off the prototype, where stored code would read them as fields.
const nativeForEach = Function.prototype.call.bind(Array.prototype.forEach);
const nativeSplice = Function.prototype.call.bind(Array.prototype.splice);

function spliced(list, action, range, items) {
  spend(15 + items.length * 2 + changeable(list, action).length / 4);
  return madeList(nativeSplice(list, ...range, ...items));
}

const CHANGING_LIST_METHODS = {
  forEach(callback) { nativeForEach(this, paidFor(callback, this.length)); },
  push(...items) { return changeable(this, "`push`").push(...whole(items, 2)); },
  // `$pop` and `$shift` only read.
  removeFirst() { return whole(changeable(this, "`shift`"), 1 / 64).shift(); },
  removeLast() { return changeable(this, "`pop`").pop(); },
  splice(...given) { return spliced(this, "`splice`", given.slice(0, 2).map(toCount), given.slice(2)); },
  unshift(...items) {
    spliced(this, "`unshift`", [0, 0], items);
    return this.length;
  },
};

// Numbers are keyed by their text: the engine hashes them badly, and tells a BigInt from an equal float.
function slotOf(key) {
  spend(8);
  if (typeof key === "string") return whole(key, 1 / 8)[0] === "\0" ? `\0${key}` : key;
  if ($typeof(key) !== "number") return key;
  return `\0${toText(typeof key === "number" && Math.abs(key) > SAFE && isFinite(key) ? fromAny(key) : key)}`;
}

// Hides the engine's map from expressions. It holds `[key, value]`, and a set's values are its keys.
class Collection {
  #entries = new Map();

  get size() {
    return this.#entries.size;
  }

  static entriesOf(collection) {
    return collection.#entries;
  }
}

class ValueSet extends Collection {}
class ValueMap extends Collection {}
const tableOf = Collection.entriesOf;

function put(collection, key, value) {
  spend(6);
  tableOf(collection).set(slotOf(key), [key === 0 ? 0 : key, value]);
  return collection;
}

function listed(collection, pick) {
  spend(10 + collection.size * 5);
  return Array.from(tableOf(collection).values(), pick);
}

const keyOfEntry = (entry) => entry[0];
const copyOfEntry = (entry) => [entry[0], entry[1]];

function membersOf(collection) {
  return listed(collection, collection instanceof ValueSet ? keyOfEntry : copyOfEntry);
}

function $newSet(items) {
  spend(20);
  const set = new ValueSet();
  for (const item of $items(items ?? [])) set.$add(item);
  return set;
}

function $newMap(entries) {
  spend(20);
  const map = new ValueMap();
  for (const entry of $items(entries ?? [])) put(map, checkedEntry(entry)[0], entry[1]);
  return map;
}

function groupIntoMap(items, callback) {
  const groups = $newMap();
  const list = whole($items(items), 4).slice();
  paidFor(callback, list.length);
  for (let index = 0; index < list.length; index++) {
    const key = callback(list[index], index);
    const group = groups.$get(key);
    if (group) group.push(list[index]);
    else put(groups, key, [list[index]]);
  }
  return groups;
}

const COLLECTION_METHODS = {
  clear() {
    spend(5);
    tableOf(this).clear();
  },
  delete(key) { return tableOf(this).delete(slotOf(key)); },
  entries() { return listed(this, copyOfEntry); },
  forEach(callback) {
    const visit = paidPerCall(callback);
    for (const entry of tableOf(this).values()) {
      spend(4);
      visit(entry[1], entry[0], this);
    }
  },
  has(key) { return tableOf(this).has(slotOf(key)); },
  keys() { return listed(this, keyOfEntry); },
  values() { return listed(this, (entry) => entry[1]); },
};

const MAP_METHODS = {
  ...COLLECTION_METHODS,
  get(key) { return tableOf(this).get(slotOf(key))?.[1]; },
  set(key, value) { return put(this, key, value); },
};

function otherSet(value) {
  if (!(value instanceof Collection)) fail(`A Set is needed here, not ${kindOf(value)}. Write \`new Set(list)\`.`);
  return value;
}

// The keys of `a` that `b` has, or else those that it lacks.
function keysIn(a, b, wanted) {
  otherSet(b);
  return otherSet(a).$keys().filter((key) => b.$has(key) === wanted);
}

const SET_METHODS = {
  ...COLLECTION_METHODS,
  add(item) { return put(this, item, item === 0 ? 0 : item); },
  difference(other) { return $newSet(keysIn(this, other, false)); },
  // JavaScript keeps the order of the smaller set.
  intersection(other) {
    return $newSet(this.size <= otherSet(other).size ? keysIn(this, other, true) : keysIn(other, this, true));
  },
  isDisjointFrom(other) { return !keysIn(this, other, true).length; },
  isSubsetOf(other) { return !keysIn(this, other, false).length; },
  isSupersetOf(other) { return !keysIn(other, this, false).length; },
  symmetricDifference(other) { return $newSet(keysIn(this, other, false).concat(keysIn(other, this, false))); },
  union(other) { return $newSet(this.$keys().concat(otherSet(other).$keys())); },
};
