// What a function's body needs: calls, loops, assignments and template literals.

// A function that is called once, by its name or on the spot.
function $paid(callback) {
  spend(3 + callback.cost);
  return callback;
}

// A comparator whose result may be anything. The engine would convert that unmetered.
function $comparing(callback) {
  return $fn(callback.cost + 3, (a, b) => $gap(callback(a, b), 0));
}

// What a list's pattern takes apart.
function $each(value) {
  if (isArray(value)) return value;
  if (value instanceof Collection || typeof value === "string") return $items(value);
  const advice = kindOf(value) === "an object" ? " For its fields, write `Object.entries(object)`." : "";
  fail(`A list is needed here, not ${kindOf(value)}.${advice}`);
}

// What `for...of` goes through. Nothing is copied, so a loop sees the items that it adds.
function $loop(value) {
  return value instanceof Collection ? liveMembers(value) : (visited = $each(value));
}

function* liveMembers(collection) {
  const pick = collection instanceof ValueSet ? keyOfEntry : copyOfEntry;
  for (const entry of tableOf(collection).values()) {
    spend(8);
    yield pick(entry);
  }
}

function $round(cost) {
  if ((fuel -= cost) < 0) exhausted();
}

function $text(...parts) {
  let text = "";
  for (let index = 0; index < parts.length; index++) text = concatenate(text, toText(parts[index]));
  return text;
}

function $store(target, name, value) {
  const key = $key(name);
  if (isArray(target)) return storeItem(changeable(target, "This assignment"), key, value);
  if (kindOf(target) !== "an object") {
    const advice = target instanceof ValueMap ? " Use `set(key, value)`." : "";
    fail(`Cannot set the field \`${shortened(`${key}`)}\` of ${kindOf(target)}.${advice}`);
  }
  spend(6);
  return (changeable(target, "This assignment")[key] = value);
}

// A list never has holes: it grows by `undefined`, at the cost of each item.
function storeItem(list, key, value) {
  const position = key === "length" ? toCount(value) : `${+key}` === `${key}` ? +key : NaN;
  if (!(position >= 0 && position % 1 === 0)) {
    const what = key === "length" ? `the length ${position}` : `the field \`${shortened(`${key}`)}\``;
    fail(`A list cannot have ${what}.`);
  }
  if (position > list.length) spend((position - list.length) * 2);
  while (list.length < position) list.push(undefined);
  if (key === "length") list.length = position;
  else list[position] = value;
  return value;
}

function $delete(target, name) {
  if (kindOf(target) !== "an object") {
    fail(`\`delete\` takes a field of an object, not of ${kindOf(target)}. A list has \`filter\` and \`splice\`.`);
  }
  spend(20);
  delete changeable(target, "`delete`")[$key(name)];
}

// `sort`, `reverse` and `fill` on a `const` or a `let`. Where the result is used, a value of the plan is copied.
const inPlace = (name) => function (isUsed, ...given) {
  const result = this[`$${name}`](...given);
  if (isUsed && !isMade(this)) return result;
  whole(changeable(this, `\`${name}\``), 1);
  for (let index = 0; index < result.length; index++) this[index] = result[index];
  return this;
};

Object.assign(CHANGING_LIST_METHODS, {
  fillInPlace: inPlace("fill"),
  reverseInPlace: inPlace("reverse"),
  sortInPlace: inPlace("sort"),
});
