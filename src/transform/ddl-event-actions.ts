import { FirnError } from '../core/error.ts';
import type { Ddl } from '../core/event.ts';
import type { Log } from '../core/log.ts';
import { qualifiedName, type SourceName, type Table } from '../core/table.ts';
import type { MappingState } from './mapping-state.ts';
import { matches } from './names.ts';
import type { DdlRule } from './params/rules.ts';

/** What is remembered of a table, to notice DDL in a source that sends no statements. */
interface TableOutline {
  readonly name: string;
  readonly columns: readonly string[];
  readonly key: string;
}

const outlineKey = (table: Table) => `definition:${table.id ?? qualifiedName(table)}`;
/** The state key that says a DDL statement was seen for the table, so its next definition is not a second change. */
const statementSeenKey = ({ schema, name }: SourceName) => `announced:${qualifiedName({ schema, name })}`;

/**
 * Carries out `DDL ... EVENTACTIONS`. It outlives a read, so that a retry does not stop again at DDL that the user
 * accepted.
 */
export class DdlEventActions {
  readonly #rules: readonly DdlRule[];
  readonly #isMapped: (table: SourceName) => boolean;
  readonly #log: Log;
  readonly #accepted = new Set<string>();
  /**
   * The progress of the user's request to accept a schema change. A transaction commits whole, so accepting its first
   * stop must accept all of its stops. `offered`: the next stop will be accepted. `open`: every stop is accepted until
   * the commit.
   */
  #acceptance: 'none' | 'offered' | 'open';

  constructor(rules: readonly DdlRule[], isMapped: (table: SourceName) => boolean, accepts: boolean, log: Log) {
    this.#rules = rules.some((rule) => rule.stop || rule.report) ? rules : [];
    this.#isMapped = isMapped;
    this.#acceptance = accepts ? 'offered' : 'none';
    this.#log = log;
  }

  statement(ddl: Ddl, state: MappingState): void {
    this.#act(ddl);
    if (ddl.object && this.#rules.length > 0) state.set(statementSeenKey(ddl.object), 'true');
  }

  table(table: Table, place: string, state: MappingState): void {
    if (this.#rules.length === 0 || table.shape !== 'declared') return;
    const now: TableOutline = {
      name: qualifiedName(table),
      columns: table.columns.map(({ name, type }) => `${name} ${Object.values(type).join(' ')}`),
      key: table.key?.map((index) => table.columns[index]?.name).join(', ') ?? '',
    };
    const was: TableOutline | null = JSON.parse(state.get(outlineKey(table)) ?? 'null');
    const changes = was && !state.get(statementSeenKey(table)) ? differences(was, now) : [];
    if (was && changes.length > 0)
      this.#act({ statement: `ALTER TABLE ${was.name}: ${changes.join('; ')}`, object: table, place });
    state.set(outlineKey(table), JSON.stringify(now));
    state.set(statementSeenKey(table), null);
  }

  drop(table: Table, state: MappingState): void {
    const name = qualifiedName(table);
    this.#act({ statement: `DROP TABLE ${name}`, object: table, place: name });
    state.set(outlineKey(table), null);
  }

  commit(): void {
    if (this.#acceptance === 'open') this.#acceptance = 'none';
  }

  /** The read ended or aborted inside the accepted transaction, which will be read again and must be accepted again. */
  abandon(): void {
    if (this.#acceptance === 'open') this.#acceptance = 'offered';
  }

  #act(ddl: Omit<Ddl, 'kind'>): void {
    const { statement, place } = ddl;
    const rules = this.#rules.filter((rule) => this.#covers(rule, ddl));
    if (rules.some((rule) => !rule.include)) return;
    if (rules.some((rule) => rule.report)) this.#log.info({ place, statement }, 'schema change at the source');
    const stop = rules.find((rule) => rule.stop);
    const identity = `${place}\n${statement}`;
    if (!stop || (this.#accepted.has(identity) && this.#acceptance === 'none')) return;
    if (this.#acceptance === 'none') throw new FirnError('DDL_STOP', `${stop.place} stops at ${statement}`, { place });
    this.#acceptance = 'open';
    this.#accepted.add(identity);
    this.#log.warn({ place, statement }, 'schema change accepted');
  }

  #covers(rule: DdlRule, { statement, object }: Omit<Ddl, 'kind'>): boolean {
    const text = statement
      .replace(/\/\*[\s\S]*?\*\/|--.*/g, ' ')
      .trim()
      .toUpperCase();
    const [, verb, objectType] =
      /^(\w+)\s+(?:(?:OR|REPLACE|UNIQUE|BITMAP|GLOBAL|TEMPORARY|PUBLIC)\s+)*(\w+)/.exec(text) ?? [];
    const scope = !object ? 'OTHER' : this.#isMapped(object) ? 'MAPPED' : 'UNMAPPED';
    return (
      (!rule.scope || rule.scope === 'ALL' || rule.scope === scope) &&
      (!rule.verb || rule.verb === verb) &&
      (!rule.objectType || rule.objectType === objectType) &&
      (!rule.object || (object !== null && matches(rule.object, object))) &&
      rule.contains.every((sought) => text.includes(sought))
    );
  }
}

function differences(was: TableOutline, now: TableOutline): string[] {
  return [
    ...(was.name === now.name ? [] : [`RENAME TO ${now.name}`]),
    ...was.columns.filter((column) => !now.columns.includes(column)).map((column) => `DROP ${column}`),
    ...now.columns.filter((column) => !was.columns.includes(column)).map((column) => `ADD ${column}`),
    ...(was.key === now.key ? [] : [`KEY (${now.key})`]),
  ];
}
