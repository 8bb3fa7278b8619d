import { FirnError } from '../core/error.ts';
import type { SourceEvent, State } from '../core/event.ts';
import { qualifiedName, type SourceName } from '../core/table.ts';
import type { Emit, Transform } from '../core/transform.ts';

const STATE_KEY = 'paused:';
const RESYNC_KEY = 'resyncing:';

type Named = SourceName & { readonly id?: string };

/** Without the catalog, as the target knows a source table. */
export const pauseName = ({ schema, name }: SourceName): string => qualifiedName({ schema, name });

/** The transform that drops the changes of paused tables. */
export class PauseFilter implements Transform {
  /** Of the read that is open. */
  pauses = new Pauses(new Map());

  open(state: State, emit: Emit): Emit {
    const pauses = new Pauses(state);
    this.pauses = pauses;
    return (event) => {
      if (pauses.admits(event, emit)) emit(event);
    };
  }
}

/** The tables whose changes are dropped, over one read. A copy that the user asked for ends a pause. */
export class Pauses {
  /** By name, the table's id or nothing. The id keeps a table paused through a rename. */
  #paused = new Map<string, string>();
  /** As it was before the open transaction changed it. */
  #before: Map<string, string> | undefined;
  /** Paused tables whose requested copy is being let through. They are stored, as the copy may outlast a read. */
  readonly #resyncing = new Set<string>();

  constructor(state: State) {
    for (const [key, id] of state) if (key.startsWith(STATE_KEY)) this.#paused.set(key.slice(STATE_KEY.length), id);
    for (const key of state.keys()) if (key.startsWith(RESYNC_KEY)) this.#resyncing.add(key.slice(RESYNC_KEY.length));
  }

  get names(): string[] {
    return [...this.#paused.keys()];
  }

  /** The name under which a table is paused, if it is. */
  of(table: Named): string | undefined {
    const name = pauseName(table);
    const holder = this.#paused.get(name);
    const former = table.id && holder !== table.id ? [...this.#paused].find(([, id]) => id === table.id) : undefined;
    return former?.[0] ?? (holder === undefined ? undefined : name);
  }

  pause(name: string, id = ''): SourceEvent[] {
    if (this.#paused.has(name)) return [];
    this.#paused.set(name, id);
    const error = new FirnError('USAGE', 'paused by firn pause: its later changes are dropped');
    return [
      { kind: 'state', key: STATE_KEY + name, value: id },
      { kind: 'badRecord', error, raw: '', table: { name }, ordered: 'pause' },
    ];
  }

  resume(name: string): SourceEvent[] {
    this.#paused.delete(name);
    return [{ kind: 'state', key: STATE_KEY + name, value: null }, ...this.#setResyncing(name, false)];
  }

  admits(event: SourceEvent, emit: Emit): boolean {
    if (event.kind === 'abort') this.#paused = this.#before ?? this.#paused;
    if (event.kind === 'abort' || event.kind === 'commit') this.#before = undefined;
    if (this.#paused.size === 0 || !('table' in event) || !event.table) return true;
    const storedAs = this.of(event.table);
    if (storedAs === undefined) return true;
    const name = this.#followRename(storedAs, event.table, event.kind === 'define', emit);
    if (event.kind === 'copyStart' && event.requested) for (const entry of this.#setResyncing(name, true)) emit(entry);
    const isRevision = 'after' in event && event.transaction.revisesCopy === true;
    const isCopy = isRevision || ['copyStart', 'copy', 'copyBlock', 'publish'].includes(event.kind);
    const passes = event.kind === 'drop' || (isCopy && this.#resyncing.has(name));
    if (passes && (event.kind === 'drop' || event.kind === 'publish')) {
      this.#before ??= new Map(this.#paused);
      for (const entry of this.resume(name)) emit(entry);
    }
    return passes;
  }

  /** Returns the state entry, if that changes. */
  #setResyncing(name: string, isResyncing: boolean): SourceEvent[] {
    if (this.#resyncing.has(name) === isResyncing) return [];
    if (isResyncing) this.#resyncing.add(name);
    else this.#resyncing.delete(name);
    return [{ kind: 'state', key: RESYNC_KEY + name, value: isResyncing ? '' : null }];
  }

  /**
   * Stores a pause under the present name and id of the table whose event it drops, and returns that name. Each table
   * needs a pause of its own: if two shared one, the resync of either would let the other go on with changes missing.
   */
  #followRename(storedAs: string, table: Named, isDefinition: boolean, emit: Emit): string {
    const [name, { id }] = [pauseName(table), table];
    const holder = this.#paused.get(name);
    // Where two tables swap names, one is defined under the other's name before that one has given it up.
    if (!id || holder === id || (isDefinition && storedAs === name && holder)) return storedAs;
    this.#before ??= new Map(this.#paused);
    const store = (key: string, value: string | null) => {
      if (value === null) this.#paused.delete(key);
      else this.#paused.set(key, value);
      emit({ kind: 'state', key: STATE_KEY + key, value });
    };
    if (storedAs !== name) store(storedAs, holder || null);
    const isMoved = this.#resyncing.has(storedAs) && storedAs !== name;
    for (const entry of [...this.#setResyncing(storedAs, false), ...(isMoved ? this.#setResyncing(name, true) : [])])
      emit(entry);
    store(name, id);
    return name;
  }
}
