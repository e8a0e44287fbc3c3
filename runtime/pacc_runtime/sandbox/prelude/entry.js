// Locks the engine down, and gives Python its entry points.
//
// Compiled code can call only `$` helpers and `$` methods, never a value, so a built-in is out of its reach
// already. Removing the others as well means that a fault in the compiler finds nothing to reach.

function install(prototype, methods) {
  for (const [name, value] of Object.entries(methods)) {
    Object.defineProperty(prototype, `$${name}`, { value, writable: true });
  }
}

// Stored code reads these names as fields.
const UNUSED_NATIVES = ["toLocaleString", "trimLeft", "trimRight"];
const WRITTEN_AS = {
  fillInPlace: "fill",
  removeFirst: "shift",
  removeLast: "pop",
  reverseInPlace: "reverse",
  sortInPlace: "sort",
};

function noMethod(name, value) {
  let advice = "";
  if (value instanceof Collection && hasOwn(LIST_METHODS, name)) advice = " `[...value]` makes it a list.";
  if (typeof value === "string" && hasOwn(DATE_METHODS, name) && name !== "toLocaleString") {
    advice = " If it holds a date, `new Date(text)` reads it.";
  }
  fail(`There is no method \`${WRITTEN_AS[name] ?? name}\` on ${kindOf(value)}.${advice}`);
}

function lockDown() {
  const kinds = [STRING_METHODS, LIST_METHODS, CHANGING_LIST_METHODS, NUMBER_METHODS, PATTERN_METHODS];
  const names = [...kinds, SET_METHODS, MAP_METHODS, DATE_METHODS].flatMap(Object.keys);
  const fallbacks = Object.fromEntries(names.map((name) => [name, function () { noMethod(name, this); }]));
  const tables = [
    [Object.prototype, { ...fallbacks, ...COMMON_METHODS }],
    [String.prototype, STRING_METHODS],
    [Array.prototype, LIST_METHODS],
    [Number.prototype, NUMBER_METHODS],
    [BigInt.prototype, NUMBER_METHODS],
    [Pattern.prototype, PATTERN_METHODS],
    [ValueSet.prototype, SET_METHODS],
    [ValueMap.prototype, MAP_METHODS],
    [Moment.prototype, DATE_METHODS],
    [Boolean.prototype, {}],
    [Function.prototype, {}],
  ];
  for (const [prototype, methods] of tables) {
    const needed = (name) => (hasOwn(methods, name) && !UNUSED_NATIVES.includes(name)) || name === "push";
    for (const name of Object.getOwnPropertyNames(prototype)) {
      if (prototype === Object.prototype || !needed(name)) Reflect.deleteProperty(prototype, name);
    }
    install(prototype, methods);
  }
  install(Array.prototype, CHANGING_LIST_METHODS);
  delete Collection.prototype.constructor;
  delete Math.random;
  for (const name of ["Date", "performance", "eval", "Function", "Proxy", "Reflect"]) delete globalThis[name];
}

lockDown();

// An input is JSON text, with a `!` in front if it holds an integer beyond 2^53.
function parseInput(text) {
  return text[0] === "!" ? JSON.parse(text.slice(1), reviveBig) : JSON.parse(text);
}

// The caller has paid for the input, whether or not it was loaded before.
function load(text) {
  fuel = Infinity;
  return [parseInput(text)];
}

// For a part that later expressions of the same run may use too.
function loadKept(text, isTable, firstFormat) {
  isFirstFormat = firstFormat;
  return isTable ? loadTable(text) : load(text);
}

// An input is a value's text, a loaded value or table, or `~` and a container of earlier inputs.
function variablesOf(inputs, slots) {
  const loaded = [];
  for (let slot = 0; slot < inputs.length; slot++) {
    const input = inputs[slot];
    if (typeof input === "string") {
      loaded[slot] = input[0] === "~" ? assemble(JSON.parse(input.slice(1)), slot, loaded) : load(input)[0];
    } else {
      loaded[slot] = input[0];
      if (input[1]) input[1].slot = slot;
    }
  }
  return slots ? JSON.parse(slots).map((slot) => loaded[slot]) : loaded;
}

// Returns null if the engine itself gave up. Otherwise it returns JSON text, whose first character says what it is:
// `!` for a message, `?` for what an excerpt lacks, `&` for a result with excerpts in it, and any other for a result.
function run(script, budget, wantsTruth, firstFormat, slots, ...inputs) {
  try {
    isFirstFormat = firstFormat;
    const values = variablesOf(inputs, slots);
    fuel = budget;
    unmarkedInputs = values.slice();
    const result = script(...values);
    return wantsTruth ? `${!!result}` : resultJson(result);
  } catch (error) {
    if (error instanceof Need) return `?${JSON.stringify([error.slot, error.key, budget - fuel])}`;
    if (error === null || error instanceof InternalError) return null;
    // The compiler of regular expressions reports a lack of memory as a fault of the pattern.
    if (error instanceof SyntaxError && error.message === "out of memory") return null;
    return `!${JSON.stringify(explain(error))}`;
  } finally {
    reset();
  }
}

function reset() {
  $t = undefined;
  uncopied = 0;
  visited = [];
  if (passedOn.length) deepestPassedOn = passedOn.length = 0;
  unmarkedInputs.length = 0;
  if (patterns.size) patterns.clear();
  if (collationKeys.size) collationKeys.clear();
  if (numericCollationKeys.size) numericCollationKeys.clear();
}

function explain(error) {
  if (error instanceof Fault) return error.message;
  const early = /^(.*)\$\d+ is not initialized$/.exec(error.message);
  if (early) return `A function uses ${early[1] ? `\`${early[1]}\`` : "a name"} before its declaration. Move that up.`;
  const read = /^cannot read property '(\$?)(.*)' of (undefined|null)$/s.exec(error.message);
  if (!read) return `The expression failed: ${error.message}.`;
  return `Cannot ${read[1] ? "call the method" : "read the field"} \`${(read[1] && WRITTEN_AS[read[2]]) || read[2]}\` of ${read[3]}.`;
}

// Why a regular expression is refused, or an empty text.
function checkRegex(json) {
  fuel = Infinity;
  try {
    $regex(...JSON.parse(json));
    return "";
  } catch (error) {
    return error instanceof Fault ? error.message : `The regular expression is not valid: ${error.message}.`;
  } finally {
    patterns.clear();
  }
}
