// JSON in both directions, with integers beyond 2^53 kept exact.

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

// Pays for printing the values in a list or an object, in which a shared part counts each time that it appears.
// Returns whether one is a number beyond 2^53. A result must be JSON throughout; Python checks its texts.
function survey(container, depth, isResult) {
  const keys = isArray(container) ? null : Object.keys(container);
  const values = keys ? Object.values(container) : container;
  spend(8 + depth / 8 + values.length * (keys ? 7 : 5));
  let large = false;
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (keys && keys[index].length > 16) spend(keys[index].length / 6);
    if (typeof value === "string") {
      if ((fuel -= value.length / 4) < 0) exhausted();
    } else if (typeof value === "number" || typeof value === "bigint") {
      if (typeof value === "number" && (value | 0) === value) continue;
      if (isResult && typeof value === "number" && !isFinite(value)) notJson(`\`${value}\``, depth);
      spendOnPrinting(value);
      large ||= value > SAFE || isLess(value, -SAFE);
    } else if (typeof value === "object") {
      const part = value?.[PART];
      if (part) {
        if (!isResult) {
          visited = values;
          needAll(value);
        }
        passedOn.push(part.slot, value[ROW]);
        if (depth > deepestPassedOn) deepestPassedOn = depth;
        continue;
      }
      if (isResult && value instanceof Pattern) notJson("a regular expression", depth);
      if (isResult && value instanceof Collection) notJson(kindOf(value), depth);
      if (value instanceof Moment) spend(30);
      if (isResult && value instanceof Moment) validDate(value);
      if (value !== null && survey(value, descend(depth), isResult)) large = true;
    } else if (isResult && typeof value !== "boolean") {
      notJson(`\`${typeof value}\`${keys ? ` in the field \`${shortened(keys[index])}\`` : ""}`, depth);
    }
  }
  return large;
}

const CONVERSIONS = { "a Set": " `[...set]` makes it a list.", "a Map": " `Object.fromEntries(map)` makes it an object." };

function notJson(what, depth) {
  const missing = what.startsWith("`undefined");
  const advice = missing ? " A field may be missing; `?? null` gives it a value." : (CONVERSIONS[what] ?? "");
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
  const large = survey([value], 0, true);
  if (!large && !passedOn.length) return JSON.stringify(value);
  spend((before - fuel) / 2);
  if (!passedOn.length) return JSON.stringify(value, exactNumbers);
  const text = JSON.stringify(value, (key, item) => (item?.[PART] ? PASSED_ON : exactNumbers(key, item)));
  return `&${JSON.stringify([passedOn, deepestPassedOn, fuel])}${text}`;
}

function stringify(value, keys, space) {
  const indent = typeof space === "string" ? touch(space).slice(0, 10) : typeof space === "number" ? space : 0;
  spend(10);
  const before = fuel;
  const large = survey([value], 0, false);
  const cost = before - fuel;
  if (indent) spend(cost / 4 + indentation(value, 0) * (indent.length ?? Math.min(Math.max(indent, 0), 10)));
  if (large) spend(cost / 2);
  if (!isArray(keys)) return JSON.stringify(value, large ? exactDigits : null, indent);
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
  if (typeof value !== "object" || value === null) return 0;
  const values = isArray(value) ? value : Object.values(value);
  let steps = ((values.length + 1) * (depth + 1)) / 8;
  for (let index = 0; index < values.length; index++) {
    if (typeof values[index] === "object") steps += indentation(values[index], depth + 1);
  }
  return steps;
}
