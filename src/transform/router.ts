import { digestOf } from '../core/digest.ts';
import { qualifiedName, type SourceName, type Table, type TargetChoice } from '../core/table.ts';
import { Filters } from './filters.ts';
import { fingerprintOf } from './fingerprint.ts';
import { isLiteral, matches } from './names.ts';
import { type Context, type Options, Outputs } from './outputs.ts';
import { type MapRule, type Params, plainRule } from './params/rules.ts';
import { Route, type RoutePlan } from './route.ts';
import type { MappingSettings, TableOptions, TableRule } from './settings.ts';
import { rangeOf } from './shard.ts';
import { siblingsOf } from './siblings.ts';
import { accumulates, destinationOf, targetChoice } from './target-choice.ts';

const PLAIN_RULES = [plainRule('the properties file')];

/** Finds the rules for a table, and compiles them once for each version of it. */
export class Router {
  readonly #settings: MappingSettings;
  readonly #params: Params | undefined;
  readonly #context: Context;
  readonly #routes = new WeakMap<Table, readonly Route[]>();

  constructor(settings: MappingSettings, params: Params | undefined, context: Context) {
    this.#settings = settings;
    this.#params = params;
    this.#context = context;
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

  #matching(table: SourceName): readonly MapRule[] {
    const { tables = [], excludeTables = [] } = this.#settings;
    const hits = (pattern: MapRule['source']) => pattern !== undefined && matches(pattern, table);
    if ((tables.length > 0 && !tables.some(hits)) || excludeTables.some(hits)) return [];
    if (!this.#params) return PLAIN_RULES;
    const excluded = this.#params.mapExcludes.some(hits);
    return this.#params.maps.filter(({ source }) => hits(source) && !(excluded && source && !isLiteral(source, 3)));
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

  routesOf(table: Table): readonly Route[] {
    let routes = this.#routes.get(table);
    if (!routes) {
      routes = this.#compile(table);
      this.#routes.set(table, routes);
    }
    return routes;
  }

  #compile(source: Table): Route[] {
    const rules = this.rulesFor(source);
    if (rules.length === 0) return [];
    const options = this.#optionsFor(source);
    const plans: RoutePlan[] = [];
    const destinations = rules.map((rule) => destinationOf(source, targetChoice(source, rule, options)));
    for (const [index, rule] of rules.entries()) {
      const destination = destinations[index];
      const earlier = plans.find((plan) => plan.destination === destination);
      const sharesRows = earlier?.rule.filters.length && rule.filters.length;
      if (earlier && !rule.switches.allowDuplicates && !sharesRows) {
        this.#context.warn(
          source,
          `${rule.place} is passed over, as ${earlier.rule.place} has the same target; ALLOWDUPTARGETMAP applies both`,
        );
        continue;
      }
      const isAlone = destinations.indexOf(destination as string) === destinations.lastIndexOf(destination as string);
      const plan = this.#split(this.#plan(source, rule, options, isAlone));
      // One Table for one target, so that later stages fold the changes of both MAPs together.
      const shape = ({ table }: RoutePlan) =>
        JSON.stringify({ ...table, target: { ...table.target, route: undefined } });
      plans.push(earlier && shape(earlier) === shape(plan) ? { ...plan, table: earlier.table } : plan);
    }
    const inserting = plans.filter(({ rule }) => !rule.switches.ignoreInserts);
    return plans.map((plan) => {
      const skipsCopies =
        !inserting.includes(plan) && inserting.some((other) => other.destination === plan.destination);
      return new Route({ ...plan, skipsCopies }, siblingsOf(plan, plans), this.#context);
    });
  }

  #plan(source: Table, rule: MapRule, options: Options, isAlone: boolean): RoutePlan {
    const outputs = new Outputs(source, rule, options, accumulates(rule.switches), this.#context);
    const filters = new Filters(rule.filters, outputs);
    const { list, key, sourceKey, keyEnforced } = outputs;
    const sameCells =
      list.length === source.columns.length && list.every(({ from, hashed }, index) => from === index && !hashed);
    const sameKey = String(key) === String(source.key);
    const choice = { ...targetChoice(source, rule, options) };
    const destination = destinationOf(source, choice);
    // Behind a filter an update that finds no row is no fault: the row may be outside it, or entering it.
    if (choice.onMissingRow === 'stop' && filters.conditions.length > 0) delete choice.onMissingRow;
    // A stop here would keep the source from reaching the copy that mends the table.
    if (source.doubted) {
      choice.overwriteOnCollision = true;
      if (choice.onMissingRow !== 'insert') choice.onMissingRow = 'ignore';
    }
    if (
      !this.#params &&
      sameCells &&
      sameKey &&
      Object.keys(choice).length === 0 &&
      list.every(({ column }, index) => column === source.columns[index])
    ) {
      return { source, table: source, rule, outputs, filters, sameCells, destination };
    }
    if (source.key?.length && sourceKey?.some((index) => !source.key?.includes(index))) {
      this.#context.warn(
        source,
        "the declared key is not the source's: the source must log its old values with every update and delete",
      );
    }

    const {
      ignoreInserts,
      ignoreDeletes,
      ignoreUpdates,
      ignoreTruncates,
      insertDeletes,
      updateDeletes,
      updateInserts,
    } = rule.switches;
    const converts = ignoreInserts || ignoreDeletes || ignoreUpdates || insertDeletes || updateDeletes || updateInserts;
    const altered = converts || ignoreTruncates;
    const diverges = converts || filters.hasGates || accumulates(rule.switches);
    const keepsKey = keyEnforced || (sameKey && sameCells);
    const faithful = !source.doubted && !altered && isAlone && keepsKey && filters.isEmpty && choice.mode !== 'append';
    const target: TargetChoice = {
      ...choice,
      ...(this.#params && { route: this.#routeName(rule) }),
      ...(faithful && { faithful }),
      ...(diverges && { diverges }),
    };
    const columns = list.map(({ column, expression }) =>
      expression?.volatile ? { ...column, volatile: true } : column,
    );
    const table = { ...source, columns, key, keyEnforced, target };
    return { source, table, rule, outputs, filters, sameCells, destination };
  }

  #splitAt(table: SourceName): TableRule['splitAt'] {
    return this.#tableRules(table).findLast((rule) => rule.splitAt)?.splitAt;
  }

  #split(plan: RoutePlan): RoutePlan {
    const { shard } = this.#settings;
    const splitAt = this.#splitAt(plan.source);
    if (!shard || !splitAt) return plan;
    const { table } = plan;
    const target = { ...(table.target ?? { faithful: true }), range: rangeOf(table, splitAt, shard.index) };
    return { ...plan, table: { ...table, target } };
  }

  /** Taken from TARGET and not from the MAP's place, so that an edit elsewhere in the file does not look like a rename. */
  #routeName(rule: MapRule): string {
    const spelled = ({ target }: MapRule) => target.map((part) => part.text.toUpperCase()).join('.');
    const twins = this.#params?.maps.filter(
      (other) => spelled(other) === spelled(rule) && other.source?.text === rule.source?.text,
    );
    const ordinal = twins?.indexOf(rule);
    return ordinal ? `${spelled(rule)}#${ordinal + 1}` : spelled(rule);
  }

  /** A rule that spells the table's name wins over one with a wildcard, and either over the setting for all tables. */
  #tableRules(table: SourceName): TableRule[] {
    const matching = (this.#settings.tableRules ?? []).filter((rule) => matches(rule.table, table));
    return matching.toSorted((a, b) => Number(isLiteral(a.table)) - Number(isLiteral(b.table)));
  }

  #optionsFor(table: SourceName): Options {
    const rules = this.#tableRules(table);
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
