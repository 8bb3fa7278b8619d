import type { SourceEvent, State } from '../../core/event.ts';
import { isInternal, type MongoCatalog, type Name, namespaceOf } from './catalog.ts';
import type { ChangeEvent } from './change-event.ts';
import { type ClusterTime, SECOND } from './position.ts';

const FORMER_PREFIX = 'mongodb:former:';
const MOVES_KEY = 'mongodb:moves';
const MOVED_COPY = /^tmp\w{5}\.renameCollection/;
/** How long after its rename a move's drop may come. A server that fails in the middle never logs it. */
const MOVE_SECONDS = 60;

/** A move that was logged less than `MOVE_SECONDS` ago. */
interface Move {
  /** The name that the collection has now. */
  readonly to: Name;
  /** The second of cluster time from which no drop can be its own. */
  readonly until: number;
  /** The names and former names of all that other databases have dropped since. */
  readonly dropped: readonly Name[];
  /** There have not yet been as many drops as moves since it began. */
  readonly awaitsDrop: boolean;
}

/** It is stored as JSON. */
interface Moves {
  readonly recent: readonly Move[];
  readonly dropsDue: number;
}

/**
 * The former names of collections, selected or not, since the rules for fields that were written for them still apply.
 *
 * A move is a rename into another database. The server copies the collection, renames the copy, and drops the original.
 * Only their order links the last two events, so moves that overlap each get the former names of them all. If there are
 * more drops than moves, any of them may be the unrelated one, so each move gets the names of all that followed it.
 */
export class Renames {
  readonly #catalog: MongoCatalog;
  /** False for a stream of one database, which has only one half of a move. */
  readonly #seesMoves: boolean;
  /** By namespace. */
  readonly #formerNames = new Map<string, readonly Name[]>();
  #moves: Moves = { recent: [], dropsDue: 0 };

  constructor(catalog: MongoCatalog, watched: string | undefined, state: State) {
    this.#catalog = catalog;
    this.#seesMoves = watched === undefined;
    for (const [key, value] of state) {
      if (key.startsWith(FORMER_PREFIX)) this.#formerNames.set(key.slice(FORMER_PREFIX.length), JSON.parse(value));
      if (key === MOVES_KEY) this.#moves = JSON.parse(value);
    }
  }

  formerNamesOf(name: Name): readonly Name[] {
    return this.#formerNames.get(namespaceOf(name)) ?? [];
  }

  /** A digest of the rules for the collection's fields, if it had also been one of `others`. */
  rulesOf(name: Name, others: readonly Name[] = []): string | undefined {
    const names = [...this.formerNamesOf(name), ...others.flatMap((other) => this.#namesOf(other))];
    return this.#catalog.selection.fields?.(name, names)?.digest;
  }

  /**
   * Whether the collection has come from another database, and the stream may have yet to show from where. The drop that
   * it has shown may be an unrelated one, which matters while one of the `existing` collections has other rules.
   */
  isArriving(name: Name, time: ClusterTime, existing: readonly Name[]): boolean {
    const { recent, dropsDue } = this.#movesAt(time);
    if (!recent.some(({ to }) => namespaceOf(to) === namespaceOf(name))) return false;
    const elsewhere = existing.filter(({ schema }) => schema !== name.schema);
    return dropsDue > 0 || this.rulesOf(name, elsewhere) !== this.rulesOf(name);
  }

  /** Takes a rename or a drop, and adds the state entries that it changes. Returns the names that may be its new one. */
  follow(event: ChangeEvent, events: SourceEvent[]): readonly Name[] {
    const heirs = event.to ? this.#followRename(event, event.to, events) : this.#followDrop(event, events);
    if (this.#formerNames.delete(namespaceOf(event)))
      events.push({ kind: 'state', key: FORMER_PREFIX + namespaceOf(event), value: null });
    return heirs;
  }

  #followRename(event: ChangeEvent, to: Name, events: SourceEvent[]): Name[] {
    this.#inherit(to, this.#namesOf(event), events);
    const moves = this.#movesAt(event.time);
    const recent = moves.recent.map((move) => (namespaceOf(move.to) === namespaceOf(event) ? { ...move, to } : move));
    const isMove = this.#seesMoves && MOVED_COPY.test(event.name);
    if (isMove) recent.push({ to, until: Number(event.time / SECOND) + MOVE_SECONDS, dropped: [], awaitsDrop: true });
    this.#setMoves({ recent, dropsDue: moves.dropsDue + Number(isMove) }, events);
    return [to];
  }

  #followDrop(event: ChangeEvent, events: SourceEvent[]): Name[] {
    const names = this.#namesOf(event);
    const moves = this.#movesAt(event.time);
    const mayBeSourceOf = ({ to }: Move) => to.schema !== event.schema;
    if (!moves.recent.some(mayBeSourceOf)) return [];
    const awaiting = moves.recent.filter((move) => move.awaitsDrop && mayBeSourceOf(move));
    const isDue = awaiting.length > 0;
    const dropsDue = moves.dropsDue - Number(isDue);
    const recent = moves.recent.map((move) => ({
      ...move,
      dropped: mayBeSourceOf(move) ? [...move.dropped, ...names] : move.dropped,
      awaitsDrop: move.awaitsDrop && dropsDue > 0,
    }));
    this.#setMoves({ recent, dropsDue }, events);
    const heirs = isDue ? awaiting : recent;
    for (const { to, dropped } of heirs) this.#inherit(to, isDue ? names : dropped, events);
    return heirs.map(({ to }) => to);
  }

  /** Its former names, and its own. */
  #namesOf({ schema, name }: Name): Name[] {
    const own = { schema, name };
    return [...this.formerNamesOf(own), ...(isInternal(own) ? [] : [own])];
  }

  #inherit(heir: Name, names: readonly Name[], events: SourceEvent[]): void {
    const catalog = this.#catalog;
    const matters = catalog.selects(heir) || catalog.selection.fields?.(heir, names) !== undefined;
    if (names.length === 0 || !matters) return;
    const all = [...new Map([...this.formerNamesOf(heir), ...names].map((each) => [namespaceOf(each), each])).values()];
    this.#formerNames.set(namespaceOf(heir), all);
    events.push({ kind: 'state', key: FORMER_PREFIX + namespaceOf(heir), value: JSON.stringify(all) });
  }

  #movesAt(time: ClusterTime): Moves {
    const recent = this.#moves.recent.filter(({ until }) => time / SECOND < until);
    return { recent, dropsDue: Math.min(this.#moves.dropsDue, recent.filter((move) => move.awaitsDrop).length) };
  }

  #setMoves(moves: Moves, events: SourceEvent[]): void {
    const value = moves.recent.length > 0 ? JSON.stringify(moves) : null;
    if (value || this.#moves.recent.length > 0) events.push({ kind: 'state', key: MOVES_KEY, value });
    this.#moves = moves;
  }
}
