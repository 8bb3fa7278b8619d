import { FirnError } from '../../core/error.ts';
import type { Log } from '../../core/log.ts';
import { parseDdl } from './ddl-statement.ts';
import { refusal, setSwitch, UNNEEDED_STATEMENTS } from './keywords.ts';
import { parseMap, parseName, parseRepError, patternOf } from './map-statement.ts';
import type { Params, Reading } from './rules.ts';
import { Statements } from './statements.ts';
import { type Cursor, keywordOf, MAX_REPORTED, Mistake } from './tokens.ts';

type Statement = (cursor: Cursor, reading: Reading, mistakes: Mistake[]) => void;

const map: Statement = (cursor, reading, mistakes) => {
  reading.maps.push(parseMap(cursor, reading, mistakes));
};

/** An exclusion whose name stops `wildcards` parts short of the table. */
const exclude =
  (wildcards: number): Statement =>
  (cursor, reading) => {
    const parts = [...parseName(cursor), ...Array.from({ length: wildcards }, () => ({ text: '*' }))];
    if (parts.length > 3) throw new Mistake(cursor, 'the name has too many parts');
    reading.mapExcludes.push(patternOf(parts, reading.catalog));
  };

const STATEMENTS: Readonly<Record<string, Statement>> = {
  MAP: map,
  TABLE: map,
  MAPEXCLUDE: exclude(0),
  TABLEEXCLUDE: exclude(0),
  SCHEMAEXCLUDE: exclude(1),
  CATALOGEXCLUDE: exclude(2),
  DDL: parseDdl,
  REPLICAT(cursor, reading) {
    reading.group = cursor.take('a group name', 'word').text.toUpperCase();
    while (cursor.peek()?.joined) reading.group += cursor.take('a group name').text.toUpperCase();
  },
  SOURCECATALOG(cursor, reading) {
    reading.catalog = parseName(cursor)[0];
  },
  REPERROR(cursor, reading) {
    if (cursor.accept('RESET')) reading.responses = {};
    else parseRepError(cursor, reading.responses, reading);
  },
  USEANSISQLQUOTES(_, reading) {
    reading.oldQuotes = false;
  },
  NOUSEANSISQLQUOTES(_, reading) {
    reading.oldQuotes = true;
  },
};

function parseStatement(cursor: Cursor, reading: Reading, mistakes: Mistake[]): void {
  const token = cursor.take('a keyword', 'word');
  const keyword = keywordOf(token);
  const statement = STATEMENTS[keyword];
  if (statement) statement(cursor, reading, mistakes);
  else if (UNNEEDED_STATEMENTS.has(keyword)) return void reading.unneeded.add(keyword);
  else if (!setSwitch(reading.switches, keyword))
    throw refusal(token, [...Object.keys(STATEMENTS), ...UNNEEDED_STATEMENTS]);
  cursor.expectEnd();
}

/** Reads a Replicat parameter file, or throws one error that lists every mistake in it. */
export function readParams(path: string, log: Log): Params {
  const mistakes: Mistake[] = [];
  const reading: Reading = {
    maps: [],
    mapExcludes: [],
    ddl: [],
    switches: { ignoreTruncates: true },
    responses: {},
    unneeded: new Set(),
    warnings: [],
  };
  for (const cursor of new Statements(path, mistakes)) {
    try {
      parseStatement(cursor, reading, mistakes);
    } catch (error) {
      if (!(error instanceof Mistake)) throw error;
      mistakes.push(error);
    }
    if (mistakes.length > MAX_REPORTED) break;
  }
  if (mistakes.length === 0 && reading.maps.length === 0) {
    mistakes.push(
      new Mistake({ place: path }, 'there is no MAP, so nothing would be replicated; add MAP *.*, TARGET *.*;'),
    );
  }
  const [first] = mistakes;
  if (first) {
    const lines = mistakes.slice(0, MAX_REPORTED).map((mistake) => `${mistake.place}: ${mistake.message}`);
    const count = mistakes.length > MAX_REPORTED ? `more than ${MAX_REPORTED}` : mistakes.length;
    const message = lines.length === 1 ? first.message : `${count} problems:\n${lines.join('\n')}`;
    throw new FirnError('PARAMS_INVALID', message, { place: first.place });
  }
  if (reading.unneeded.size > 0) {
    log.info({ place: path }, `These parameters have no effect in firn: ${[...reading.unneeded].join(', ')}`);
  }
  for (const { place, message } of reading.warnings) log.warn({ place }, message);
  return reading;
}
