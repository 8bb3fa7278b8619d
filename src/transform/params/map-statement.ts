import type { NamePart } from '../../core/table.ts';
import { parseColumnName, parseExpression } from '../expression/syntax.ts';
import type { NamePattern } from '../settings.ts';
import { refusal, setSwitch, UNNEEDED_OPTIONS } from './keywords.ts';
import { type MapRule, type Operation, type ParserState, plainRule, type Response, type Responses } from './rules.ts';
import { type Cursor, keywordOf, MAX_REPORTED, ParameterError, spells } from './tokens.ts';

/** Reads `catalog.schema.table`, or its last parts. */
export function parseName(cursor: Cursor): NamePart[] {
  const parts: NamePart[] = [];
  const unquoted = () => cursor.peek()?.kind === 'word' || /^[*?]$/.test(keywordOf(cursor.peek()));
  do {
    if (unquoted()) {
      let text = cursor.take('a name').text;
      while (cursor.peek()?.joined && unquoted()) text += cursor.take('a name').text;
      parts.push({ text });
    } else {
      parts.push({ text: cursor.take('a table name', 'quoted').text, verbatim: true });
    }
  } while (cursor.accept('.'));
  if (parts.length > 3) throw new ParameterError(cursor, 'a table name has at most three parts: catalog.schema.table');
  if (parts.some((part) => !part.text)) throw new ParameterError(cursor, 'a name cannot be empty');
  return parts;
}

export function patternOf(parts: readonly NamePart[], catalog?: NamePart): NamePattern {
  const whole = catalog && parts.length === 2 ? [catalog, ...parts] : parts;
  return { text: whole.map((part) => part.text).join('.'), parts: whole };
}

const RESPONSES: Readonly<Record<string, Response>> = { DISCARD: 'reject', EXCEPTION: 'reject', IGNORE: 'ignore' };

/** Reads what follows REPERROR. The one apply error that firn meets row by row is an update that finds no row. */
export function parseRepError(cursor: Cursor, responses: Responses, parser: ParserState): void {
  const place = cursor.place;
  const enclosed = cursor.accept('(');
  cursor.accept('-');
  const error = keywordOf(cursor.take('an error number or DEFAULT', 'word'));
  cursor.accept(',');
  const action = keywordOf(cursor.take('a response, such as ABEND', 'word'));
  const retries = action === 'RETRYOP' || action === 'TRANSABORT';
  while (retries && !cursor.done && !spells(cursor.peek(), ')')) cursor.take('an option');
  if (enclosed) cursor.expect(')');

  const response = action === 'ABEND' || retries ? 'stop' : RESPONSES[action];
  const refuse = (reason: string) =>
    new ParameterError({ place }, `REPERROR (${error}, ${action}) is not supported: ${reason}`);
  if (!response) throw refuse('firn can ABEND, DISCARD to the rejects table, or IGNORE');
  if (error === '1403' || error === '100') responses.missingRow = response;
  else if (error === 'DEFAULT') responses.fallback = response;
  else if (action === 'EXCEPTION') parser.unneeded.add(`REPERROR ${error}`);
  else if (error === '1') throw refuse('an insert always replaces the row that has its key');
  else if (error === 'DEFAULT2' || (response === 'stop' && /^\d+$/.test(error)))
    parser.unneeded.add(`REPERROR ${error}`);
  else throw refuse('firn applies batches, and can only single out a missing row (1403, 100 or DEFAULT)');
  if (error === 'DEFAULT' && response !== 'stop') {
    const message = `REPERROR (DEFAULT, ${action}) covers updates that find no row; any other error still stops firn`;
    parser.warnings.push({ place, message });
  }
}

function parseColumnMap(cursor: Cursor, rule: MapRule, parser: ParserState): void {
  rule.useDefaults = false;
  const spelled = (name: NamePart) => (name.verbatim ? name.text : name.text.toUpperCase());
  const taken = new Set(rule.assignments.map(({ column }) => spelled(column)));
  cursor.list(() => {
    if (cursor.accept('USEDEFAULTS')) {
      rule.useDefaults = true;
      return;
    }
    const column = parseColumnName(cursor);
    if (taken.has(spelled(column))) throw new ParameterError(column, `COLMAP sets ${column.text} twice`);
    taken.add(spelled(column));
    cursor.expect('=');
    rule.assignments.push({ column, value: parseExpression(cursor, parser.oldQuotes) });
  });
}

function parseFilter(cursor: Cursor, rule: MapRule, parser: ParserState): void {
  const named = { ON: [] as Operation[], IGNORE: [] as Operation[] };
  const rowConditions = cursor.list(() => {
    if (spells(cursor.peek(), 'RAISEERROR')) throw refusal(cursor.take('RAISEERROR'), []);
    const word = /^(INSERT|UPDATE|DELETE)$/.test(keywordOf(cursor.peek(1))) && cursor.accept('ON', 'IGNORE');
    if (!word) return [parseExpression(cursor, parser.oldQuotes)];
    named[word].push(cursor.expect('INSERT', 'UPDATE', 'DELETE').toLowerCase() as Operation);
    return [];
  });
  const [condition, ...more] = rowConditions.flat();
  if (!condition || more.length > 0) throw new ParameterError(cursor, 'FILTER takes one condition');
  const on: Operation[] = named.ON.length > 0 ? named.ON : ['insert', 'update', 'delete'];
  const only = on.filter((operation) => !named.IGNORE.includes(operation));
  rule.filters.push(new Set(only).size === 3 ? { condition } : { condition, only });
}

const columnList = (cursor: Cursor) => cursor.list(() => parseColumnName(cursor));

const OPTIONS: Readonly<Record<string, (cursor: Cursor, rule: MapRule, parser: ParserState) => void>> = {
  TARGET(cursor, rule) {
    if (rule.target.length > 0) throw new ParameterError(cursor, 'a MAP has one TARGET; write a MAP for each');
    const place = cursor.place;
    rule.target = parseName(cursor);
    if (rule.target.some((part) => /\?|\*.*\*/.test(part.text))) {
      throw new ParameterError({ place }, 'each part of a TARGET name can hold one * and no ?');
    }
  },
  KEYCOLS(cursor, rule) {
    rule.keys = columnList(cursor);
  },
  COLS(cursor, rule) {
    rule.only = [...(rule.only ?? []), ...columnList(cursor)];
  },
  COLSEXCEPT(cursor, rule) {
    rule.except = [...(rule.except ?? []), ...columnList(cursor)];
  },
  COLMAP: parseColumnMap,
  FILTER: parseFilter,
  WHERE(cursor, rule, parser) {
    cursor.expect('(');
    rule.filters.push({ condition: parseExpression(cursor, parser.oldQuotes) });
    cursor.expect(')');
  },
  MAPEXCEPTION(cursor, _, parser) {
    parser.exceptionsMap ??= cursor.place;
    cursor.skipGroup();
  },
  REPERROR: (cursor, rule, parser) => parseRepError(cursor, rule.responses, parser),
};

/** Passes over the rest of a MAP that has EXCEPTIONSONLY, as it maps no change that can be applied. */
export function skipExceptionsMap(cursor: Cursor): boolean {
  let ahead = 0;
  while (cursor.peek(ahead) && !spells(cursor.peek(ahead), 'EXCEPTIONSONLY')) ahead++;
  if (!cursor.peek(ahead)) return false;
  while (!cursor.done) cursor.take('an option');
  return true;
}

/** Reads what follows MAP. It goes on past an option it refuses, to report the next one too. */
export function parseMap(cursor: Cursor, parser: ParserState, errors: ParameterError[]): MapRule {
  const rule: MapRule = {
    ...plainRule(cursor.place),
    switches: { ...parser.switches },
    responses: { ...parser.responses },
    columnMatch: parser.columnMatch,
    source: patternOf(parseName(cursor), parser.catalog),
  };
  for (cursor.accept(','); !cursor.done && errors.length <= MAX_REPORTED; cursor.accept(',')) {
    const token = cursor.take('an option of MAP, such as TARGET', 'word');
    const keyword = keywordOf(token);
    const option = OPTIONS[keyword];
    if (option) option(cursor, rule, parser);
    else if (!setSwitch(rule.switches, keyword)) {
      if (UNNEEDED_OPTIONS.has(keyword)) parser.unneeded.add(keyword);
      else errors.push(refusal(token, Object.keys(OPTIONS)));
      cursor.skipGroup();
      while (!cursor.done && !spells(cursor.peek(), ',') && !UNNEEDED_OPTIONS.has(keyword)) cursor.take('a value');
    }
  }
  if (rule.switches.insertDeletes && rule.switches.updateDeletes) {
    throw new ParameterError(rule, 'INSERTDELETES and UPDATEDELETES both hold for this MAP; turn one off');
  }
  return rule;
}
