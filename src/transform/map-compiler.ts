import { digestOf } from '../core/digest.ts';
import { qualifiedName, type SourceName, type Table, type TargetChoice } from '../core/table.ts';
import { stateName } from '../core/table-state.ts';
import { ExactNames } from './exact-names.ts';
import { Filters } from './filters.ts';
import { fingerprintOf } from './fingerprint.ts';
import { excludes, isLiteral, matches } from './names.ts';
import { type MappingContext, OutputColumns, type ResolvedTableOptions } from './output-columns.ts';
import { type MapRule, type Params, plainRule, type Switches } from './params/rules.ts';
import { replicatRules } from './replicat-rules.ts';
import type { MappingSettings, NamePattern, TableOptions, TableRule } from './settings.ts';
import { rangeOf } from './shard.ts';
import { sharedTargetOf } from './shared-target.ts';
import { type MapPlan, TableMapper } from './table-mapper.ts';
import { appendsRows, destinationOf, targetChoice } from './target-choice.ts';

const PLAIN_RULES = [plainRule('the properties file')];

/** Finds the rules for a table, and compiles them once for each version of it. */
export class MapCompiler {
  readonly #settings: MappingSettings;
  /** The options of every table that no table rule matches. They are asked for several times for each column. */
  readonly #commonOptions: ResolvedTableOptions;
  readonly #params: Params | undefined;
  readonly #context: MappingContext;
  readonly #mappers = new WeakMap<Table, readonly TableMapper[]>();
  /** By `stateName`: what `keepsChanges` is for each table that has been compiled. */
  readonly #keepsChanges = new Map<string, boolean>();
  readonly #exactNames = new ExactNames();

  constructor(settings: MappingSettings, params: Params | undefined, context: MappingContext) {
    this.#settings = settings;
    this.#commonOptions = { ...settings, keys: undefined, types: [] };
    this.#params = params;
    this.#context = context;
  }

  /** Records that the source has this table, whether or not it is replicated. */
  notice(table: SourceName): void {
    if (!this.#settings.conventions) return;
    const options = this.#optionsFor(table);
    for (const rule of [...PLAIN_RULES, ...this.#matching(table)])
      this.#exactNames.add(table, targetChoice(table, rule, options));
  }

  /** Empty for a table that is not replicated. */
  rulesFor(table: SourceName): readonly MapRule[] {
    const rules = this.#matching(table);
    const { shard } = this.#settings;
    if (!shard) return rules;
    if (this.#splitAt(table)) return rules;
    const options: TableOptions = Object.assign({}, this.#settings, ...this.#tableRules(table));
    // By the target's name, so that tables which fill one target stay together. Running shards depend on this hash.
    const shardOf = (rule: MapRule) => {
      const { schema, name } = targetChoice(table, rule, options);
      return Number.parseInt(digestOf(destinationOf(table, { schema, name }), 8), 16) % shard.count;
    };
    return rules.filter((rule) => shardOf(rule) === shard.index - 1);
  }

  /** The rules that send the table to one target table, which is given by its `TargetTable.wanted`. */
  rulesInto(table: SourceName, destination: string): MapRule[] {
    const options = this.#optionsFor(table);
    const leadsThere = (rule: MapRule) =>
      destinationOf(table, targetChoice(table, rule, options)) === destination.toUpperCase();
    return this.rulesFor(table).filter(leadsThere);
  }

  /** Whether a column of this name is one that firn adds to the table's own. */
  addsColumn(table: SourceName, column: string): boolean {
    const { commitTimeColumn, operationColumn } = this.#optionsFor(table);
    return column.startsWith('_FIRN_') || column === commitTimeColumn?.text || column === operationColumn?.text;
  }

  #matching(table: SourceName): readonly MapRule[] {
    const { tables = [], excludeTables = [] } = this.#settings;
    const hits = (pattern: MapRule['source']) => pattern !== undefined && matches(pattern, table);
    const isExcludedBy = (pattern: NamePattern) => excludes(pattern, table);
    if ((tables.length > 0 && !tables.some(hits)) || excludeTables.some(isExcludedBy)) return [];
    if (!this.#params) return PLAIN_RULES;
    const excluded = this.#params.mapExcludes.some(isExcludedBy);
    return this.#params.maps.filter(({ source }) => hits(source) && !(excluded && source && !isLiteral(source, 3)));
  }

  /** Whether `firn.source.tables` or a MAP spells out the table's name. */
  isNamed(table: SourceName): boolean {
    const patterns = [...(this.#settings.tables ?? []), ...this.rulesFor(table).map(({ source }) => source)];
    return patterns.some((pattern) => pattern && isLiteral(pattern) && matches(pattern, table));
  }

  /** See `Selection.keepsChanges`. Until a table is compiled, any filter may be one that drops changes. */
  keepsChanges(table: SourceName): boolean {
    const options = this.#optionsFor(table);
    const mayKeep = (rule: MapRule) => rule.filters.length > 0 || ruleKeepsChanges(table, rule, options);
    return this.#keepsChanges.get(stateName(table)) ?? this.rulesFor(table).some(mayKeep);
  }

  /** The source's names for the key columns that the user declared. */
  declaredKeys(table: SourceName): string[] | undefined {
    const fromProperty = this.#optionsFor(table).keys;
    const names = this.rulesFor(table).flatMap(({ keys = fromProperty ?? [], assignments }) =>
      keys.map(({ text }) => {
        const value = assignments.find(({ column }) => column.text.toUpperCase() === text.toUpperCase())?.value;
        return value?.kind === 'column' ? value.text : text;
      }),
    );
    return names.length > 0 ? [...new Set(names)] : undefined;
  }

  fingerprint(table: Table): string {
    return fingerprintOf(table, this.rulesFor(table), this.#optionsFor(table), this.#context.privacy);
  }

  mappersOf(table: Table): readonly TableMapper[] {
    let mappers = this.#mappers.get(table);
    if (!mappers) {
      mappers = this.#compile(table);
      this.#mappers.set(table, mappers);
    }
    return mappers;
  }

  #compile(source: Table): TableMapper[] {
    const plans = this.#plansFor(source);
    const options = this.#optionsFor(source);
    const keeps = ({ rule, filters }: MapPlan) =>
      filters.hasChangeConditions || ruleKeepsChanges(source, rule, options);
    this.#keepsChanges.set(stateName(source), plans.some(keeps));
    const inserting = plans.filter(({ rule }) => !rule.switches.ignoreInserts);
    return plans.map((plan) => {
      const skipsCopies =
        !inserting.includes(plan) && inserting.some((other) => other.destination === plan.destination);
      return new TableMapper({ ...plan, skipsCopies }, sharedTargetOf(plan, plans), this.#context);
    });
  }

  /** One plan for each MAP that applies. A second MAP to one target needs filters on both, or ALLOWDUPTARGETMAP. */
  #plansFor(source: Table): MapPlan[] {
    const rules = this.rulesFor(source);
    if (rules.length === 0) return [];
    const options = this.#optionsFor(source);
    const plans: MapPlan[] = [];
    const destinations = rules.map((rule) => destinationOf(source, targetChoice(source, rule, options)));
    for (const [index, rule] of rules.entries()) {
      const destination = destinations[index];
      const earlier = plans.find((plan) => plan.destination === destination);
      const bothFilter = earlier?.rule.filters.length && rule.filters.length;
      if (earlier && !rule.switches.allowDuplicates && !bothFilter) {
        const message = `${rule.place} is passed over, as ${earlier.rule.place} has the same target; ALLOWDUPTARGETMAP applies both`;
        this.#context.warn(source, message);
        continue;
      }
      const plan = this.#split(this.#plan(source, rule, options));
      // Both MAPs share one `Table` object if they can, so that their changes are folded together.
      plans.push(earlier && sameDefinition(earlier.table, plan.table) ? { ...plan, table: earlier.table } : plan);
    }
    return plans;
  }

  #plan(source: Table, rule: MapRule, options: ResolvedTableOptions): MapPlan {
    const isKeyVouchedFor =
      source.keyMayOmitLobs && (rule.keys || options.keys || this.#settings.listedKeys === 'real');
    const outputs = new OutputColumns(source, rule, options, appendsRows(rule.switches), this.#context);
    const filters = new Filters(rule.filters, outputs);
    const choice = withMissingRowPolicy(targetChoice(source, rule, options), source, filters);
    const { list, key, sourceKey, keyEnforced } = outputs;
    const sameCells =
      list.length === source.columns.length && list.every(({ from, hashed }, index) => from === index && !hashed);
    const sameRows = sameCells && String(key) === String(source.key);
    const plan = { source, rule, outputs, filters, sameCells, destination: destinationOf(source, choice) };

    const sameColumns = list.every(({ column }, index) => column === source.columns[index]);
    const changesNothing =
      !this.#params && !isKeyVouchedFor && sameRows && sameColumns && Object.keys(choice).length === 0;
    if (changesNothing) return { ...plan, table: source };

    if (source.key?.length && sourceKey?.some((index) => !source.key?.includes(index))) {
      const message =
        "the declared key is not the source's: the source must log its old values with every update and delete";
      this.#context.warn(source, message);
    }
    const converts = ignoresOrConverts(rule.switches);
    const diverges = converts || filters.hasChangeConditions || appendsRows(rule.switches);
    // Alike for all MAPs of the table, so that they can still share one definition.
    const filtered = this.rulesFor(source).some((each) => each.filters.length > 0 || each.switches.allowDuplicates);
    const target: TargetChoice = {
      ...choice,
      ...(choice.conventions && { otherSpellings: this.#exactNames.otherSpellings(source, choice) }),
      ...(filtered && { filtered }),
      ...(rule.switches.ignoreTruncates && { keepsTruncated: true }),
      ...(this.#params && {
        route: this.#routeName(rule),
        replicat: replicatRules(source, rule, outputs, options, this.#params.ddl),
      }),
      ...(diverges && { diverges }),
    };
    const columns = list.map(({ column, expression, hashed }) =>
      expression?.volatile || hashed ? { ...column, volatile: expression?.volatile, hashed } : column,
    );
    const unread = [...(source.unread ?? []), ...leftOut(source, columns)];
    const table = { ...source, columns, key, keyEnforced, target, ...(unread.length > 0 && { unread }) };
    if (isKeyVouchedFor) delete table.keyMayOmitLobs;
    return { ...plan, table };
  }

  #splitAt(table: SourceName): TableRule['splitAt'] {
    return this.#tableRules(table).findLast((rule) => rule.splitAt)?.splitAt;
  }

  /** Limits the plan to this shard's key range, if the table is split between shards. */
  #split(plan: MapPlan): MapPlan {
    const { shard } = this.#settings;
    const splitAt = this.#splitAt(plan.source);
    if (!shard || !splitAt) return plan;
    const { table } = plan;
    const target = { ...table.target, range: rangeOf(table, splitAt, shard.index) };
    return { ...plan, table: { ...table, target } };
  }

  /**
   * The stored name of a MAP. It comes from TARGET and not from the line number, so that an edit elsewhere in the file
   * does not look like a rename.
   */
  #routeName(rule: MapRule): string {
    const spelled = ({ target }: MapRule) => target.map((part) => part.text.toUpperCase()).join('.');
    const duplicates = this.#params?.maps.filter(
      (other) => spelled(other) === spelled(rule) && other.source?.text === rule.source?.text,
    );
    const ordinal = duplicates?.indexOf(rule);
    return ordinal ? `${spelled(rule)}#${ordinal + 1}` : spelled(rule);
  }

  /** The rules for a table, weakest first: one that names the table exactly overrides one with a wildcard. */
  #tableRules(table: SourceName): TableRule[] {
    const matching = (this.#settings.tableRules ?? []).filter((rule) => matches(rule.table, table));
    return matching.toSorted((a, b) => Number(isLiteral(a.table)) - Number(isLiteral(b.table)));
  }

  #optionsFor(table: SourceName): ResolvedTableOptions {
    const rules = this.#tableRules(table);
    if (rules.length === 0) return this.#commonOptions;
    const keyed = rules.findLast((rule) => rule.keys);
    if (keyed && this.rulesFor(table).some((rule) => rule.keys)) {
      this.#context.warn(table, `KEYCOLS overrides ${keyed.property} for ${qualifiedName(table)}`);
    }
    return {
      ...Object.assign({}, this.#settings, ...rules),
      keys: keyed?.keys?.map((name) => ({ ...name, place: keyed.property })),
      types: rules.flatMap(({ types = [], property }) => types.map((type) => ({ ...type, place: property }))),
    };
  }
}

/** The source's columns that have an id, and no column in the target. */
function leftOut(source: Table, kept: Table['columns']): NonNullable<Table['unread']> {
  const ids = new Set(kept.map(({ id }) => id));
  return source.columns.flatMap(({ id, name }) => (id === undefined || ids.has(id) ? [] : { id, name }));
}

/** Relaxes the policy for updates that find no row, in the two cases where such updates are expected. */
function withMissingRowPolicy(given: TargetChoice, source: Table, filters: Filters): TargetChoice {
  const choice = { ...given };
  // With a filter, the row may be outside the filter, or just entering it.
  if (choice.onMissingRow === 'stop' && filters.rowConditions.length > 0) delete choice.onMissingRow;
  // The table is waiting for a new copy. Stopping at a missing row would keep the source from reaching that copy.
  if (source.doubted) {
    choice.overwriteOnCollision = true;
    if (choice.onMissingRow !== 'insert') choice.onMissingRow = 'ignore';
  }
  return choice;
}

function ruleKeepsChanges(table: SourceName, rule: MapRule, options: TableOptions): boolean {
  const { mode } = targetChoice(table, rule, options);
  const { switches } = rule;
  return mode === 'append' || mode === 'history' || ignoresOrConverts(switches) || Boolean(switches.ignoreTruncates);
}

/** Whether the MAP drops inserts, updates or deletes, or turns one into another. */
function ignoresOrConverts(switches: Switches): boolean {
  const ignores = switches.ignoreInserts || switches.ignoreUpdates || switches.ignoreDeletes;
  return Boolean(ignores || switches.insertDeletes || switches.updateDeletes || switches.updateInserts);
}

/** Whether two mapped tables are equal but for the MAP that made them. */
function sameDefinition(a: Table, b: Table): boolean {
  const text = (table: Table) => JSON.stringify({ ...table, target: { ...table.target, route: undefined } });
  return text(a) === text(b);
}
