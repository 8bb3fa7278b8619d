import { refusal } from './keywords.ts';
import { parseName, patternOf } from './map-statement.ts';
import type { DdlRule, ParserState } from './rules.ts';
import { type Cursor, keywordOf, ParameterError } from './tokens.ts';

const OPTIONS = ['INCLUDE', 'EXCLUDE', 'OPTYPE', 'OBJTYPE', 'OBJNAME', 'INSTR', 'EVENTACTIONS'];

function parseActions(cursor: Cursor, rule: DdlRule): void {
  cursor.list(() => {
    const token = cursor.take('an action, such as STOP', 'word');
    const action = keywordOf(token);
    if (/^(STOP|FORCESTOP|ABORT)$/.test(action)) rule.stop = true;
    else if (/^(REPORT|LOG)$/.test(action)) rule.report = true;
    else throw new ParameterError(token, `the action ${action} is not supported: firn can REPORT, LOG and STOP`);
    if (action === 'LOG') cursor.accept('INFO', 'WARNING');
  });
}

/** Reads what follows DDL. firn follows schema changes by itself, so the clauses only say where to report or stop, and where AUTOSCHEMA holds. */
export function parseDdl(cursor: Cursor, parser: ParserState): void {
  const place = cursor.place;
  const autoSchema = Boolean(cursor.accept('AUTOSCHEMA'));
  const rules: DdlRule[] = [];
  const begin = (include: boolean) => {
    const rule: DdlRule = { place: cursor.place, include, autoSchema, contains: [] };
    rules.push(rule);
    return rule;
  };
  const text = (what: string) => cursor.take(what, 'string', 'quoted', 'word').text.toUpperCase();
  for (cursor.accept(','); !cursor.done; cursor.accept(',')) {
    const token = cursor.take('INCLUDE or EXCLUDE', 'word');
    const keyword = keywordOf(token);
    if (keyword === 'INCLUDE' || keyword === 'EXCLUDE') {
      begin(keyword === 'INCLUDE');
      continue;
    }
    const rule = rules.at(-1) ?? begin(true);
    if (keyword === 'MAPPED' || keyword === 'UNMAPPED' || keyword === 'OTHER' || keyword === 'ALL')
      rule.scope = keyword;
    else if (keyword === 'OPTYPE') rule.verb = text('an operation, such as ALTER');
    else if (keyword === 'OBJTYPE') rule.objectType = text("an object type, such as 'TABLE'");
    else if (keyword === 'OBJNAME') rule.object = patternOf(parseName(cursor), parser.catalog);
    else if (keyword === 'INSTR') rule.contains.push(text('a string'));
    else if (keyword === 'EVENTACTIONS') parseActions(cursor, rule);
    else throw refusal(token, OPTIONS);
  }
  if (autoSchema && rules.length === 0) begin(true);
  if (!autoSchema && rules.some((rule) => !rule.include)) {
    const message =
      'DDL EXCLUDE only exempts a statement from EVENTACTIONS: firn follows the columns of every mapped table';
    parser.warnings.push({ place, message });
  }
  parser.ddl.push(...rules);
}
