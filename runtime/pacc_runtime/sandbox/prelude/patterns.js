// Searching in text. The engine's own search is quadratic and cannot be interrupted, so it gets short needles
// only. A regular expression pays for its text and its matches; only the time limit stops its backtracking.

const MAX_PATTERN_LENGTH = 1000;
// One step of a back-reference can compare the whole text, and the time limit is checked in steps.
const MAX_BACK_REFERENCE_TEXT = 10_000;
const SHORT_NEEDLE = 8;

// The regular expressions of the running expression.
const patterns = new Map();

// Hides the engine's object, and with it `lastIndex`, from expressions.
class Pattern {
  #regex;
  #text;
  #global;
  #refersBack;

  constructor(source, flags) {
    const literal = new RegExp(source, flags);
    this.#text = `/${literal.source}/${literal.flags}`;
    this.#global = literal.global;
    this.#regex = literal.global ? literal : new RegExp(source, `${flags}g`);
    this.#refersBack = /\\[1-9k]/.test(source);
  }

  static textOf(pattern) {
    return pattern.#text;
  }

  static isGlobal(pattern) {
    return pattern.#global;
  }

  // Calls `visit` with each match, or with the first alone.
  static scan(pattern, text, all, visit) {
    if (pattern.#refersBack && text.length > MAX_BACK_REFERENCE_TEXT) {
      fail(`A regular expression with a back-reference can search ${MAX_BACK_REFERENCE_TEXT} characters at most.`);
    }
    spend(10);
    touch(text);
    const regex = pattern.#regex;
    let from = 0;
    do {
      regex.lastIndex = from;
      const match = regex.exec(text);
      if (match === null) return spend(3 + (text.length - from) / 3);
      const end = regex.lastIndex;
      const perGroup = (match.groups || match.indices ? 8 : 2) + (end - match.index) / 16;
      if ((fuel -= 8 + match.length * perGroup + (end - from) / 3) < 0) exhausted();
      visit(match, match.index, end);
      const wide = end === match.index && text.codePointAt(end) > 0xffff && (regex.unicode || regex.unicodeSets);
      from = end > match.index ? end : end + (wide ? 2 : 1);
    } while (all && from <= text.length);
  }
}

function $regex(source, flags) {
  if (source.length > MAX_PATTERN_LENGTH) {
    fail(`A regular expression can have ${MAX_PATTERN_LENGTH} characters at most.`);
  }
  spend(8 + source.length / 8);
  const key = `${flags}/${source}`;
  if (!patterns.has(key)) {
    // Unicode classes and case folding take long to compile.
    spend(150 + source.length * (/[iuv]/.test(flags) ? 500 : 5));
    patterns.set(key, new Pattern(source, flags));
  }
  return patterns.get(key);
}

function $newRegExp(source, flags) {
  const given = flags === undefined ? undefined : shortened(toText(flags));
  if (!(source instanceof Pattern)) return toPattern(source, given ?? "");
  if (given === undefined) return source;
  const text = Pattern.textOf(source);
  return $regex(text.slice(1, text.lastIndexOf("/")), given);
}

function toPattern(value, flags) {
  return value instanceof Pattern ? value : $regex(value === undefined ? "" : toText(value), flags);
}

function firstMatch(pattern, text) {
  let first = null;
  Pattern.scan(pattern, text, false, (match) => (first = match));
  return first;
}

function everyMatch(pattern, text, pick) {
  const found = [];
  Pattern.scan(pattern, text, true, (match) => found.push(pick(match)));
  return found;
}

function find(text, needle, from = 0) {
  touch(text);
  const head = needle.length > SHORT_NEEDLE ? touch(needle).slice(0, SHORT_NEEDLE) : needle;
  for (let start = Math.min(Math.max(from || 0, 0), text.length); ; ) {
    const at = text.indexOf(head, start);
    spend(7 + (((at < 0 ? text.length : at) - start) * (2 + head.length)) / 40);
    if (at < 0 || head.length === needle.length) return at;
    spend(3 + needle.length / 32);
    if (text.startsWith(needle, at)) return at;
    start = at + 1;
  }
}

function findLast(text, needle, from) {
  touch(text);
  const head = touch(needle).slice(0, SHORT_NEEDLE);
  for (let start = from < text.length ? Math.max(from, 0) : text.length; start >= 0; ) {
    const at = text.lastIndexOf(head, start);
    spend(6 + (start - at) / 4 + needle.length / 32);
    if (at < 0 || text.startsWith(needle, at)) return at;
    start = at - 1;
  }
  return -1;
}

// As `Pattern.scan`, for a regular expression or a plain text.
function scan(needle, text, all, visit) {
  if (needle instanceof Pattern) return Pattern.scan(needle, text, all, visit);
  const match = [needle];
  for (let from = 0, at; from <= text.length && (at = find(text, needle, from)) >= 0; ) {
    spend(9);
    visit(match, at, at + needle.length);
    if (!all) return;
    from = at + (needle.length || 1);
  }
}

function isSpaces(needle) {
  return needle instanceof Pattern && ["/\\s+/", "/\\s+/g"].includes(Pattern.textOf(needle));
}

// The commonest regular expression on long texts, three times faster than match by match.
function splitAtSpaces(text) {
  spend(text.length / 4);
  const pieces = split(text.replaceAll("\n", " ").replaceAll("\r", " ").replaceAll("\t", " "), " ");
  const last = pieces.length - 1;
  return whole(pieces, 1.5).filter((piece, index) => piece !== "" || index === 0 || index === last);
}

function split(text, separator) {
  if (text.length > 200 && isSpaces(separator) && !/[^\S \n\r\t]/.test(whole(text, 1 / 3))) return splitAtSpaces(text);
  if (typeof separator === "string" && separator.length <= SHORT_NEEDLE) {
    spend(10 + (separator === "" ? text.length * 1.25 : (text.length * (6 + separator.length)) / 32));
    const pieces = text.split(separator);
    spend(pieces.length);
    return pieces;
  }
  if (text === "") return separator instanceof Pattern && firstMatch(separator, text) ? [] : [""];
  const pieces = [];
  let from = 0;
  scan(separator, text, true, (match, start, end) => {
    if (end === from || start === text.length) return;
    pieces.push(text.slice(from, start));
    for (let group = 1; group < match.length; group++) pieces.push(match[group]);
    from = end;
  });
  pieces.push(text.slice(from));
  return pieces;
}

function replace(text, needle, replacement, all) {
  spend(40);
  const template = typeof replacement === "function" ? undefined : toText(replacement);
  const splits = typeof needle === "string" ? needle !== "" : isSpaces(needle);
  if (all && splits && template?.length < 100 && !template.includes("$")) {
    const kept = split(text, needle);
    spendOnText(kept.length * template.length);
    return made(kept.join(template));
  }
  const substitute = template === undefined ? calling(replacement, text) : expanding(template, text);
  const pieces = [];
  let from = 0;
  let length = text.length;
  scan(needle, text, all, (match, start, end) => {
    const piece = typeof substitute === "string" ? substitute : substitute(match, start, end);
    length += piece.length - (end - start);
    pieces.push(text.slice(from, start), piece);
    from = end;
  });
  spendOnText(length + pieces.length * 8);
  return pieces.join("") + text.slice(from);
}

function calling(callback, text) {
  return (match, start) => toText(paidFor(callback, 3)(...match, start, text, match.groups));
}

// The replacement as a function of the match, or as a text if it has no `$`.
function expanding(template, text) {
  spend(3 + template.length / 8);
  if (!template.includes("$")) return template;
  spend(20 + template.length * 10);
  const parts = template.split(/(\$(?:[$&`']|\d\d?|<[^>]{0,100}>))/);
  return (match, start, end) => {
    let result = "";
    for (let index = 0; index < parts.length; index++) {
      const part = index % 2 ? expansion(parts[index], match, text, start, end) : parts[index];
      spend(2 + part.length / 16);
      result += part;
    }
    return result;
  };
}

function expansion(token, match, text, start, end) {
  switch (token[1]) {
    case "$":
      return "$";
    case "&":
      return match[0];
    case "`":
      return text.slice(0, start);
    case "'":
      return text.slice(end);
    case "<":
      return match.groups ? (match.groups[token.slice(2, -1)] ?? "") : token;
  }
  const digits = +token.slice(1) < match.length ? token.length - 1 : 1;
  const group = +token.slice(1, 1 + digits);
  return group > 0 && group < match.length ? (match[group] ?? "") + token.slice(1 + digits) : token;
}
