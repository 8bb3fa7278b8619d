import { FirnError } from '../core/error.ts';
import { qualifiedName, type Table } from '../core/table.ts';
import { isListed, readsByName } from './column-use.ts';
import type { MapCompiler } from './map-compiler.ts';
import { mismatch } from './output-columns.ts';
import type { MapRule } from './params/rules.ts';

/** Throws if DDL has renamed a table or a column, and the parameter file no longer means for it what it did. */
export function checkRulesFollowRenames(table: Table, compiler: MapCompiler): void {
  for (const rule of compiler.rulesFor(table)) checkColumnNames(table, rule);
  const { renamedFrom, statement } = table.ddl ?? {};
  if (!renamedFrom) return;
  const targetsOf = (rules: readonly MapRule[]) =>
    String(rules.map(({ target }) => target.map(({ text }) => text.toUpperCase()).join('.')).sort());
  if (targetsOf(compiler.rulesFor(renamedFrom)) === targetsOf(compiler.rulesFor(table))) return;
  const message = `${qualifiedName(table)} has another TARGET than it had as ${qualifiedName(renamedFrom)}, and its rows are not there: ${statement}`;
  throw new FirnError('MAPPING_MISMATCH', message, { fix: 'Give the MAPs of both names the same TARGET.' });
}

function checkColumnNames(table: Table, rule: MapRule): void {
  for (const { name, formerNames = [] } of table.columns) {
    const exposed = formerNames.find((former) => isListed(rule.except, former) && !isListed(rule.except, name));
    // Checked only at the statement, as a later column may rightly have the old name.
    const previous = table.ddl && formerNames.at(-1);
    const lost = previous && readsByName(rule, previous) && !readsByName(rule, name) ? previous : undefined;
    const former = exposed ?? lost;
    if (former === undefined) continue;
    const message = `the MAP names the column ${former} of ${qualifiedName(table)}, which is now ${name}`;
    throw mismatch(rule.place, message, 'Write the new name in the MAP.');
  }
}
