import { FirnError } from '../../core/error.ts';
import type { Log } from '../../core/log.ts';
import { parseDdl } from './ddl-statement.ts';
import { refusal, setSwitch, UNNEEDED_STATEMENTS } from './keywords.ts';
import { parseMap, parseName, parseRepError, patternOf, skipExceptionsMap } from './map-statement.ts';
import type { Params, ParserState } from './rules.ts';
import { Statements } from './statements.ts';
import { parseColumnMatch, parseReplaceBadChar, parseSourceCharset, parseSourceDefs } from './text-statements.ts';
import { type Cursor, keywordOf, MAX_REPORTED, ParameterError } from './tokens.ts';

type Statement = (cursor: Cursor, parser: ParserState, errors: ParameterError[]) => void;

const map: Statement = (cursor, parser, errors) => {
  const { place } = cursor;
  if (skipExceptionsMap(cursor)) parser.exceptionsMap ??= place;
  else parser.maps.push(parseMap(cursor, parser, errors));
};

/** Parses an exclusion. `wildcards` is how many `*` parts complete its name: 1 for a schema, 2 for a catalog. */
const exclude =
  (wildcards: number): Statement =>
  (cursor, parser) => {
    const parts = [...parseName(cursor), ...Array.from({ length: wildcards }, () => ({ text: '*' }))];
    if (parts.length > 3) throw new ParameterError(cursor, 'the name has too many parts');
    parser.mapExcludes.push(patternOf(parts, parser.catalog));
  };

const STATEMENTS: Readonly<Record<string, Statement>> = {
  MAP: map,
  TABLE: map,
  MAPEXCLUDE: exclude(0),
  TABLEEXCLUDE: exclude(0),
  SCHEMAEXCLUDE: exclude(1),
  CATALOGEXCLUDE: exclude(2),
  DDL: parseDdl,
  COLMATCH: parseColumnMatch,
  REPLACEBADCHAR: parseReplaceBadChar,
  SOURCECHARSET: parseSourceCharset,
  SOURCEDEFS: parseSourceDefs,
  REPLICAT(cursor, parser) {
    parser.group = cursor.take('a group name', 'word').text.toUpperCase();
    while (cursor.peek()?.joined) parser.group += cursor.take('a group name').text.toUpperCase();
  },
  SOURCECATALOG(cursor, parser) {
    parser.catalog = parseName(cursor)[0];
  },
  REPERROR(cursor, parser) {
    if (cursor.accept('RESET')) parser.responses = {};
    else parseRepError(cursor, parser.responses, parser);
  },
  USEANSISQLQUOTES(_, parser) {
    parser.oldQuotes = false;
  },
  NOUSEANSISQLQUOTES(_, parser) {
    parser.oldQuotes = true;
  },
};

function parseStatement(cursor: Cursor, parser: ParserState, errors: ParameterError[]): void {
  const token = cursor.take('a keyword', 'word');
  const keyword = keywordOf(token);
  const statement = STATEMENTS[keyword];
  if (statement) statement(cursor, parser, errors);
  else if (UNNEEDED_STATEMENTS.has(keyword)) return void parser.unneeded.add(keyword);
  else if (!setSwitch(parser.switches, keyword))
    throw refusal(token, [...Object.keys(STATEMENTS), ...UNNEEDED_STATEMENTS]);
  cursor.expectEnd();
}

function throwIfAny(errors: readonly ParameterError[]): void {
  const [first] = errors;
  if (!first) return;
  const lines = errors.slice(0, MAX_REPORTED).map((error) => `${error.place}: ${error.message}`);
  const count = errors.length > MAX_REPORTED ? `more than ${MAX_REPORTED}` : errors.length;
  const message = lines.length === 1 ? first.message : `${count} problems:\n${lines.join('\n')}`;
  throw new FirnError('PARAMS_INVALID', message, { place: first.place });
}

/** Reads a Replicat parameter file, or throws one error that lists every mistake in it. */
export function readParams(path: string, log: Log): Params {
  const errors: ParameterError[] = [];
  const parser: ParserState = {
    maps: [],
    mapExcludes: [],
    ddl: [],
    text: {},
    switches: {},
    responses: {},
    unneeded: new Set(),
    warnings: [],
  };
  for (const cursor of new Statements(path, errors)) {
    try {
      parseStatement(cursor, parser, errors);
    } catch (error) {
      if (!(error instanceof ParameterError)) throw error;
      errors.push(error);
    }
    if (errors.length > MAX_REPORTED) break;
  }
  if (errors.length === 0 && parser.maps.length === 0) {
    errors.push(
      new ParameterError({ place: path }, 'there is no MAP, so nothing would be replicated; add MAP *.*, TARGET *.*;'),
    );
  }
  throwIfAny(errors);
  if (parser.unneeded.size > 0) {
    log.info({ place: path }, `These parameters have no effect in firn: ${[...parser.unneeded].join(', ')}`);
  }
  const undecided = parser.maps.find(({ switches }) => switches.ignoreTruncates === undefined);
  if (undecided) {
    const message = 'A truncate will stop firn, as this MAP has neither GETTRUNCATES nor IGNORETRUNCATES above it';
    log.warn({ place: undecided.place }, message);
  }
  for (const { place, message } of parser.warnings) log.warn({ place }, message);
  return parser;
}
