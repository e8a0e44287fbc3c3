// Locks the engine down, and gives Python its entry points.
//
// Compiled code can call only `$` helpers and `$` methods, never a value, so a built-in is out of its reach
// already. Removing the others as well means that a fault in the compiler finds nothing to reach.

function install(prototype, methods) {
  for (const [name, value] of Object.entries(methods)) {
    Object.defineProperty(prototype, `$${name}`, { value, writable: true });
  }
}

function lockDown() {
  const natives = { ...STRING_METHODS, ...LIST_METHODS, ...NUMBER_METHODS, ...PATTERN_METHODS };
  const missing = (name) => function () { fail(`There is no method \`${name}\` on ${kindOf(this)}.`); };
  const fallbacks = Object.fromEntries(Object.keys(natives).map((name) => [name, missing(name)]));
  const tables = [
    [Object.prototype, { ...fallbacks, ...COMMON_METHODS }],
    [String.prototype, STRING_METHODS],
    [Array.prototype, LIST_METHODS],
    [Number.prototype, NUMBER_METHODS],
    [BigInt.prototype, NUMBER_METHODS],
    [Pattern.prototype, PATTERN_METHODS],
    [Boolean.prototype, {}],
    [Function.prototype, {}],
  ];
  for (const [prototype, methods] of tables) {
    const needed = (name) => hasOwn(methods, name) || name === "push";
    for (const name of Object.getOwnPropertyNames(prototype)) {
      if (prototype === Object.prototype || !needed(name)) Reflect.deleteProperty(prototype, name);
    }
    install(prototype, methods);
  }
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

// Returns the result as JSON text, or `!` and a message as JSON text, or null if the engine itself gave up.
function run(script, budget, wantsTruth, ...inputs) {
  try {
    const values = inputs.map((input) => (typeof input === "string" ? load(input) : input)[0]);
    fuel = budget;
    const result = script(...values);
    return wantsTruth ? `${!!result}` : resultJson(result);
  } catch (error) {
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
  if (patterns.size) patterns.clear();
  if (collationKeys.size) collationKeys.clear();
  if (numericCollationKeys.size) numericCollationKeys.clear();
}

function explain(error) {
  if (error instanceof Fault) return error.message;
  const read = /^cannot read property '(\$?)(.*)' of (undefined|null)$/s.exec(error.message);
  if (!read) return `The expression failed: ${error.message}.`;
  return `Cannot ${read[1] ? "call the method" : "read the field"} \`${read[2]}\` of ${read[3]}.`;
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
