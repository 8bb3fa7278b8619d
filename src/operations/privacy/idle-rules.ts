import type { Settings } from '../../config/settings.ts';
import { FirnError } from '../../core/error.ts';
import type { State } from '../../core/event.ts';
import type { Finding } from '../../core/finding.ts';
import type { Inspector } from '../../core/inspector.ts';
import type { ProtectingRule, Protection } from '../../core/protection.ts';
import { qualifiedName, type SourceName } from '../../core/table.ts';
import { isNearMiss } from '../../transform/privacy.ts';
import { openInspector } from '../open.ts';

export interface RuleSurvey {
  /** One for each rule that protects nothing. */
  readonly findings: readonly Finding[];
  /** The state entries of the rules that have matched a column for the first time. */
  readonly proven: State;
}

const FIX = 'Correct the name, or remove the rule.';

/**
 * Looks for each new rule's column among all of a database's tables, selected or not. A rule that has matched once is not
 * looked up again, so a column may be dropped later, and a start with unchanged rules reads nothing.
 */
export async function surveyRules(settings: Settings, { rules }: Protection, state: State): Promise<RuleSurvey> {
  const survey = { findings: [] as Finding[], proven: new Map<string, string>() };
  const unproven = rules.filter(({ stateKey }) => !state.has(stateKey));
  if (unproven.length === 0) return survey;
  const inspector = await openInspector(settings, { table: () => true, column: () => true });
  if (!inspector) return survey;
  try {
    const tables = await inspector.tables(new Map());
    const columnsOf = columnReader(inspector);
    for (const rule of tables.length > 0 ? unproven : []) {
      const finding = await judge(rule, tables, columnsOf);
      if (finding) survey.findings.push(finding);
      else survey.proven.set(rule.stateKey, 'true');
    }
    return survey;
  } finally {
    await inspector.close();
  }
}

/** Reads each table's columns once. A table that is dropped meanwhile has none. */
function columnReader(inspector: Inspector): (table: SourceName) => Promise<string[]> {
  const known = new Map<SourceName, string[]>();
  return async (table) => {
    const read = () =>
      inspector.describe(table).then(
        ({ columns }) => columns.map(({ name }) => name),
        (error) => (error instanceof FirnError && error.code === 'VERIFY_INCOMPLETE' ? [] : Promise.reject(error)),
      );
    const columns = known.get(table) ?? (await read());
    known.set(table, columns);
    return columns;
  };
}

/** Undefined if the rule matches a column. */
async function judge(
  rule: ProtectingRule,
  tables: readonly SourceName[],
  columnsOf: (table: SourceName) => Promise<string[]>,
): Promise<Finding | undefined> {
  const { description, spelled } = rule;
  // A regular expression is the way to write a rule for a table that is yet to come.
  const level = spelled ? 'error' : 'warning';
  const finding = (lack: string, near: string | undefined): Finding => {
    const fix = near === undefined ? FIX : `Did you mean ${near}?`;
    return { level, subject: 'configuration', message: `${description}, but the source has no such ${lack}`, fix };
  };
  const covered = tables.filter((table) => rule.coversTable(table));
  if (covered.length === 0) {
    const near = tables.find(({ name }) => isNearMiss(name, spelled?.table ?? ''));
    return finding('table', near && qualifiedName(near));
  }
  let near: string | undefined;
  for (const table of covered) {
    const columns = await columnsOf(table);
    if (columns.some((column) => rule.coversColumn(table, column))) return undefined;
    near ??= columns.find((column) => spelled && isNearMiss(column, spelled.column));
  }
  return finding('column', near);
}
