// An excerpt stands for a large list or object of which only a part was handed over: see `inputs.py`.
//
// It must never pass for the whole. A read of what it lacks reaches its prototype, which ends the attempt with a
// `Need`. What looks at own fields alone does not get that far, so it calls `owns` or `needAll` first.

// On an excerpt: what it was handed over with, and its position if that is a table.
const PART = Symbol();
const ROW = Symbol();

// `key` is one key, or the positions of rows that are needed whole. Without it, all of the part is needed.
class Need {
  constructor(part, key = null) {
    this.slot = part.slot;
    this.key = key;
  }
}

// The list that the expression last began to go through. What it does with one row, it will do with the others.
let visited = [];
const MAX_WHOLE_ROWS = 200;

function needAll(value) {
  const part = value[PART];
  if (!part) return;
  const rows = !visited[PART] && visited.includes(value) ? visited : [value];
  if (!part.isTable || rows.length > MAX_WHOLE_ROWS) throw new Need(part);
  throw new Need(part, rows.filter((row) => row?.[PART] === part).map((row) => row[ROW]));
}

// Returns only if the real value lacks the key too.
function confirmAbsent(part, key) {
  if (part.known.has(key)) return;
  if (part.length === null || (/^(?:0|[1-9]\d*)$/.test(key) && key < part.length)) throw new Need(part, key);
}

function owns(target, key) {
  if (hasOwn(target, key)) return true;
  if (target[PART]) confirmAbsent(target[PART], `${key}`);
  return false;
}

// The names in `known` are absent from an object that has no such field of its own.
function objectPrototype(part) {
  const get = (methods, key) => {
    if (typeof key === "string" && !(key in methods)) confirmAbsent(part, key);
    return methods[key];
  };
  const prototype = { [PART]: part, [ROW]: 0, toJSON: undefined };
  for (const key of part.known) if (!(key in prototype)) prototype[key] = undefined;
  return Object.setPrototypeOf(prototype, new NativeProxy({}, { get }));
}

// A list's excerpt can give its length and single items.
function listPrototype(part) {
  const get = (methods, key) => {
    if (key === "$at" || key === "at" || key === "toJSON") return methods[key];
    if (typeof key !== "string" || key in methods) throw new Need(part);
    confirmAbsent(part, key);
  };
  const has = (methods, key) => get(methods, key) !== undefined;
  return Object.setPrototypeOf({ [PART]: part, [ROW]: 0 }, new NativeProxy(Array.prototype, { get, has }));
}

const NativeProxy = Proxy;

// `length` is null for an object. `known` is null if every member is here, so that it is no excerpt.
// With `table`, the members take the place of some rows in a copy of the table in that slot.
function assemble([length, known, keys, slots, table], slot, loaded) {
  const base = table === null ? undefined : loaded[table];
  const container = length === null ? { ...base } : (base?.slice() ?? []);
  for (let index = 0; index < keys.length; index++) container[keys[index]] = loaded[slots[index]];
  if (known === null) return container;
  const part = { slot, length, known: new Set(known) };
  if (length !== null) container.length = length;
  return Object.setPrototypeOf(container, length === null ? objectPrototype(part) : listPrototype(part));
}

// A table comes column by column, each with the rows that lack it. `keys` is null for a list.
function loadTable(text) {
  fuel = Infinity;
  const [length, known, keys, columns] = parseInput(text);
  const part = { slot: 0, isTable: true, length: null, known: new Set(known) };
  const prototype = objectPrototype(part);
  const { create } = Object;
  const rows = [];
  for (let index = 0; index < length; index++) (rows[index] = create(prototype))[ROW] = index;
  for (const [name, cells, gaps] of columns) {
    for (let index = 0, gap = 0, next = gaps[0]; index < length; index++) {
      if (index === next) next = gaps[++gap];
      else rows[index][name] = cells[index];
    }
  }
  if (keys === null) return [rows, part];
  const table = {};
  for (let index = 0; index < length; index++) table[keys[index]] = rows[index];
  return [table, part];
}

// The slot and the row of each excerpt in the result, in the order of its text. Python puts the real values there.
const passedOn = [];
let deepestPassedOn = 0;
// No result holds half of a character.
const PASSED_ON = "\ud800";
