const MASK = '***';
const URL_PASSWORD = /(\b[a-z][a-z0-9+.-]{0,30}:\/\/[^\s:/@]{0,200}:)[^\s/]{1,2000}@/gi;
const URL_PARAMETER = /([?&][\w.-]{0,40}(?:password|pwd|secret|token|passcode|base64|sig)=)[^\s&"']+/gi;
/** V8 refuses a much longer one, with an error that quotes it. */
const LONGEST_PATTERN = 4096;

// One set for the whole process: a secret is learnt in one place, and may surface in any library's error.
const spellings = new Set<string>();
let known: RegExp | undefined;
let long: readonly string[] = [];

/** From now on `scrub` hides this value, also as a URL, JSON or SQL would spell it. */
export function keepSecret(value: string | undefined): void {
  if (!value?.trim()) return;
  const form = new URLSearchParams({ v: value }).toString().slice(2);
  const encoded = [form, form.replaceAll('+', '%20'), encodeURIComponent(Buffer.from(value).toString())];
  for (const spelling of [value, ...encoded, JSON.stringify(value).slice(1, -1), value.replaceAll("'", "''")]) {
    spellings.add(spelling);
  }
  // Longest first, so that a secret which begins with another is hidden whole.
  const sorted = [...spellings].sort((a, b) => b.length - a.length);
  long = sorted.filter(({ length }) => length > LONGEST_PATTERN);
  const rest = sorted.slice(long.length);
  known = rest.length > 0 ? new RegExp(rest.map(patternOf).join('|'), 'g') : undefined;
}

/** Hides every known secret, and the password of any URL. */
export function scrub(text: string): string {
  const shorter = long.reduce((left, secret) => left.replaceAll(secret, MASK), text);
  const rest = known ? shorter.replace(known, MASK) : shorter;
  return rest.replace(URL_PASSWORD, `$1${MASK}@`).replace(URL_PARAMETER, `$1${MASK}`);
}

function patternOf(spelling: string): string {
  const literal = spelling.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  // Masking a very short secret inside other words would wreck the text, and so give the secret away.
  return spelling.length < 6 ? `(?<![\\w.-])${literal}(?![\\w-]|\\.\\w)` : literal;
}
