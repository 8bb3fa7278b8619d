import { FirnError } from '../core/error.ts';
import type { Log } from '../core/log.ts';
import { qualifiedName, type Table } from '../core/table.ts';
import type { Target } from '../core/target.ts';
import {
  displayName,
  type ExistingTable,
  type Feed,
  type Layout,
  type Slot,
  type TableName,
} from '../core/target-table.ts';
import { digest, schemaName, substitute, targetName } from './names.ts';
import type { Layouts } from './schema-plan.ts';
import { sameType } from './widen.ts';

export type TargetReader = Pick<Target, 'rules' | 'describe' | 'hasRows'>;

export interface Placed {
  readonly layout: Layout;
  /** The table was there before firn, and firn has only now met it. */
  readonly adopted: boolean;
  readonly renamedFrom?: TableName;
  /** The table that had its name was moved aside for it. */
  readonly displaces?: boolean;
}

/** Decides which target table a source table goes to, following renames and keeping apart names that collide. */
export class Placement {
  readonly #layouts: Layouts;
  readonly #target: TargetReader;
  readonly #log: Log;
  /** Layouts that have been compared with the target's own definition. Each is read once, never polled. */
  readonly #verified = new Set<string>();

  constructor(layouts: Layouts, target: TargetReader, log: Log) {
    this.#layouts = layouts;
    this.#target = target;
    this.#log = log;
  }

  /** The layout that a table feeds, if it has one. */
  of(table: Table): Layout | undefined {
    const [feed, wanted] = [feedOf(table), this.#wanted(table)];
    const feeds = (layout: Layout) => layout.feeds.some((other) => isSame(other, feed));
    return this.#layouts.find((layout) => layout.wanted === wanted && feeds(layout));
  }

  /** `replacing`: its rows are about to be copied, so it does not matter if its table is gone. */
  async place(table: Table, replacing: boolean): Promise<Placed> {
    const [feed, wanted] = [feedOf(table), this.#wanted(table)];
    const known = this.of(table);
    const holder = this.#holder(table, wanted);
    const returns = known?.displaced && !holder?.feeds.length;
    if (known && !returns) return { layout: await this.#join(known, feed, replacing), adopted: false };

    const renamed =
      known ??
      this.#layouts.find(({ feeds: [only, ...others] }) => {
        const same = feed.id !== undefined && only?.id === feed.id && only.route === feed.route;
        return same && others.length === 0 && only.name !== feed.name;
      });
    const succeeded = holder?.feeds.some((other) => other.name === feed.name && other.id !== feed.id);
    if (holder && !succeeded && !(renamed && holder.feeds.length === 0)) {
      return { layout: await this.#join(holder, feed, replacing), adopted: false };
    }
    if (holder) await this.#displace(holder);
    if (!renamed) return { ...(await this.#create(table, feed, wanted)), displaces: holder !== undefined };

    const layout = await this.#verify(renamed, replacing);
    const name = await this.#freeName(table, wanted, layout);
    const moved = this.#layouts.plan({ ...layout, name, wanted, displaced: undefined, feeds: [feed] });
    return { layout: moved, adopted: false, renamedFrom: layout.name };
  }

  doubt(table: Table): void {
    this.#verified.delete(this.of(table)?.id ?? '');
  }

  /** The source dropped the table, so the next one of its name may have its target table. */
  release(layout: Layout, table: Table): Layout {
    const feeds = layout.feeds.filter((other) => !isSame(other, feedOf(table)));
    // Its column ids would mean other columns in that table.
    const slots = layout.slots.map((slot) =>
      slot.source ? { ...slot, source: { ...slot.source, id: undefined } } : slot,
    );
    return this.#layouts.plan({ ...layout, feeds, slots });
  }

  #holder(table: Table, wanted: string): Layout | undefined {
    const exact = this.#layouts.find((layout) => layout.wanted === wanted && !layout.displaced);
    if (exact || !table.target?.name) return exact;
    // Rules that spell one target in two letter cases mean one table, unless the source's own names differ that way.
    const holder = this.#layouts.named(this.#name(table));
    const name = feedOf(table).name;
    const twin = holder?.feeds.some((feed) => feed.name !== name && feed.name.toUpperCase() === name.toUpperCase());
    return holder?.wanted.toUpperCase() === wanted.toUpperCase() && !twin ? holder : undefined;
  }

  async #join(stored: Layout, feed: Feed, replacing: boolean): Promise<Layout> {
    const rival = stored.feeds.find(
      (other) => other.name === feed.name && other.catalog && feed.catalog && other.catalog !== feed.catalog,
    );
    if (rival) {
      const both = `${rival.catalog}.${rival.name} and ${feed.catalog}.${feed.name}`;
      throw new FirnError('CATALOG_COLLISION', `${both} would both go to ${displayName(stored.name)}`);
    }
    const layout = await this.#verify(stored, replacing);
    this.#layouts.spare(layout.id);
    const at = layout.feeds.findIndex((other) => isSame(other, feed));
    const mixed = layout.mixed || (at >= 0 && layout.feeds[at]?.route !== feed.route) || undefined;
    return this.#layouts.plan({
      ...layout,
      mixed,
      feeds: at < 0 ? [...layout.feeds, feed] : layout.feeds.with(at, feed),
    });
  }

  async #displace(holder: Layout): Promise<void> {
    const layout = await this.#verify(holder, true);
    const name = { ...layout.name, name: substitute(layout.name.name, layout.id) };
    this.#layouts.plan({ ...layout, name, displaced: true });
    const fields = { table: displayName(layout.name), keptAs: displayName(name) };
    this.#log.warn(fields, 'another source table has taken this name; the old rows are kept under a new one');
  }

  async #create(table: Table, feed: Feed, wanted: string): Promise<Placed> {
    const name = await this.#freeName(table, wanted);
    const existing = await this.#existing(name, table);
    let id = digest(wanted, 12);
    while (this.#layouts.has(id)) id = digest(id, 12);
    const layout: Layout = {
      id,
      name: existing?.name ?? name,
      wanted,
      feeds: [feed],
      mode: table.target?.mode ?? 'merge',
      slots: [],
      extras: existing?.columns ?? [],
      complete: false,
      key: [],
      primaryKey: existing?.primaryKey ?? [],
    };
    this.#verified.add(id);
    this.#layouts.observe(layout, existing !== null);
    return { layout, adopted: existing !== null };
  }

  /** A name in mixed case also finds a table that was created unquoted. */
  async #existing(name: TableName, table: Table): Promise<ExistingTable | null> {
    if (this.#layouts.isVacated(name)) return null;
    const exact = await this.#target.describe(name);
    if (exact || this.#target.rules.ignoresCase || !table.target?.name) return exact;
    const upper = (text: string, verbatim?: boolean) => (verbatim ? text : text.toUpperCase());
    const unquoted = {
      database: name.database && upper(name.database, table.target.database?.verbatim),
      schema: upper(name.schema, table.target.schema?.verbatim),
      name: upper(name.name, table.target.name.verbatim),
    };
    const differs = displayName(unquoted) !== displayName(name);
    return differs && !this.#layouts.named(unquoted) ? this.#target.describe(unquoted) : null;
  }

  async #freeName(table: Table, wanted: string, moving?: Layout): Promise<TableName> {
    const name = this.#name(table);
    const holder = this.#layouts.named(name);
    const foreign = moving && !holder && !this.#layouts.isVacated(name) && (await this.#target.describe(name));
    const taken = foreign || (holder && holder.id !== moving?.id);
    const free = taken ? { ...name, name: substitute(name.name, wanted) } : name;
    if (free.name.toUpperCase() !== (table.target?.name?.text ?? table.name).toUpperCase()) {
      this.#log.warn({ table: qualifiedName(table), storedAs: displayName(free) }, 'the target cannot take this name');
    }
    return free;
  }

  async #verify(stored: Layout, replacing: boolean): Promise<Layout> {
    if (this.#verified.has(stored.id)) return stored;
    const existing = await this.#target.describe(stored.name);
    if (!existing && !replacing) throw new FirnError('TABLE_VANISHED', `${displayName(stored.name)} no longer exists`);
    this.#verified.add(stored.id);
    if (!existing) {
      const empty = { ...stored, slots: [], extras: [], key: [], primaryKey: [] };
      this.#layouts.observe(empty, false);
      return empty;
    }
    const layout = refresh(stored, existing);
    this.#layouts.observe(layout, true);
    for (const [index, slot] of layout.slots.entries()) {
      if (slot.state !== 'dropped' || stored.slots[index]?.state) continue;
      const fields = { table: displayName(layout.name), column: slot.name };
      this.#log.warn(
        fields,
        'the column was dropped from the target; it is added again, empty in the rows already there',
      );
    }
    return layout;
  }

  #wanted(table: Table): string {
    const { database, schema, name } = table.target ?? {};
    return JSON.stringify([database?.text, schema?.text ?? table.schema, name?.text ?? table.name]);
  }

  #name(table: Table): TableName {
    const { rules } = this.#target;
    const choice = table.target ?? {};
    const database = choice.database && targetName(choice.database.text, choice.database.verbatim, rules);
    const schema = choice.schema?.text ?? table.schema;
    return {
      database: rules.database === null || database === rules.database ? undefined : database,
      schema: schema === undefined ? rules.defaultSchema : schemaName(schema, choice.schema?.verbatim, rules),
      name: targetName(choice.name?.text ?? table.name, choice.name?.verbatim, rules),
    };
  }
}

function feedOf(table: Table): Feed {
  const name = qualifiedName({ schema: table.schema, name: table.name });
  return { name, catalog: table.catalog, id: table.id, route: table.target?.route };
}

function isSame(a: Feed, b: Feed): boolean {
  return a.id !== undefined && b.id !== undefined ? a.id === b.id : a.name === b.name;
}

/** A stored layout with what people have done to its table since. A type that someone changed is theirs from then on. */
function refresh(stored: Layout, existing: ExistingTable): Layout {
  const columns = new Map(existing.columns.map((column) => [column.name, column]));
  const slots = stored.slots.map((slot, index): Slot => {
    // A column of that name is a new one, which another shard has added.
    if (stored.range && slot.state === 'dropped' && columns.has(slot.name))
      return { ...slot, name: substitute(slot.name, `${slot.name}:${index}`) };
    const column =
      columns.get(slot.name) ??
      existing.columns.find((other) => !slot.source && other.name.toUpperCase() === slot.name);
    if (!column) return { ...slot, source: slot.source ?? { name: '', type: { kind: 'unknown' } }, state: 'dropped' };
    columns.delete(column.name);
    const owned = slot.owned && sameType(slot.type, column.type);
    const state = slot.state && 'retired';
    return {
      ...slot,
      type: column.type,
      default: column.default,
      generated: column.generated,
      masked: column.masked,
      owned,
      state,
    };
  });
  return { ...stored, slots, extras: [...columns.values()], primaryKey: existing.primaryKey };
}
