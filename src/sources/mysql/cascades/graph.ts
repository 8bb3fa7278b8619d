import type { Comparison } from '../../../core/stored-rows.ts';
import type { Table } from '../../../core/table.ts';
import type { EventSpool } from '../../database/event-spool.ts';
import type { DefinedColumn, MysqlDefinition } from '../definition.ts';
import type { MysqlTable } from '../table.ts';
import { isShortString, partsOf } from '../types.ts';
import { type ForeignKey, signatureOf } from './foreign-keys.ts';

export type Trigger = 'delete' | 'update';

/** A table at either end of a cascading key. It need not be selected. */
export interface TableNode {
  /** Its `sqlName`. */
  readonly id: string;
  /** Present if it is following, or being copied from one snapshot. */
  readonly replica: Replica | undefined;
  readonly toParents: Edge[];
  readonly toChildren: Edge[];
}

/** A replicated table as it was when the graph was made. */
export interface Replica {
  readonly tracked: MysqlTable;
  readonly table: Table;
  readonly definition: MysqlDefinition;
  /** Present if it is being copied. */
  readonly spool: EventSpool | undefined;
}

export interface Edge {
  readonly key: ForeignKey;
  readonly parent: TableNode;
  readonly child: TableNode;
  /** Indexes into the columns of the parent's and of the child's `Table`, or -1 for a column that is not read. */
  readonly referenced: readonly number[];
  readonly columns: readonly number[];
  /** For each of `columns`. Undefined where firn cannot compare values as the server does. */
  readonly comparisons: readonly (Comparison | undefined)[];
}

/** Collations in which two printable ASCII characters are equal only if they are one letter in two cases. */
const PLAIN_CASELESS = /_(general|unicode|unicode_520|swedish|0900_a[is]|uca1400(_nopad)?_a[is])(_nopad)?_ci$/;

export const actionOf = ({ key }: Edge, trigger: Trigger) => (trigger === 'delete' ? key.onDelete : key.onUpdate);

/** What an edge does to its child's rows. */
export const effectOf = (edge: Edge, trigger: Trigger): Trigger =>
  trigger === 'delete' && edge.key.onDelete === 'cascade' ? 'delete' : 'update';

const overlap = (a: readonly string[], b: readonly string[]) => a.some((name) => b.includes(name));

/** The cascading foreign keys that lead to replicated tables, at one point of the log. */
export class CascadeGraph {
  readonly #nodes = new Map<string, TableNode>();
  readonly #byTable = new Map<Table, TableNode>();
  /** By `signatureOf`. */
  readonly #edges = new Map<string, Edge>();
  readonly #tracked: ReadonlyMap<string, MysqlTable>;

  constructor(tables: readonly MysqlTable[]) {
    this.#tracked = new Map(tables.map((tracked) => [tracked.key, tracked]));
    for (const [id, { definition }] of this.#tracked) {
      for (const key of definition.foreignKeys ?? []) {
        // A replicated ancestor has its keys in its own definition, which the log keeps current.
        if (key.child === undefined || !this.#replicaOf(key.child)) this.#link(key.child ?? id, key);
      }
    }
  }

  get isEmpty(): boolean {
    return this.#nodes.size === 0;
  }

  named(id: string): TableNode | undefined {
    return this.#nodes.get(id);
  }

  of(table: Table): TableNode | undefined {
    return this.#byTable.get(table);
  }

  edgeOf(child: string, key: ForeignKey): Edge | undefined {
    return this.#edges.get(signatureOf(child, key));
  }

  #link(childId: string, key: ForeignKey): void {
    if (this.edgeOf(childId, key)) return;
    const [parent, child] = [this.#node(key.parent), this.#node(childId)];
    const edge = {
      key,
      parent,
      child,
      referenced: key.referenced.map((name) => indexOf(parent, name)),
      columns: key.columns.map((name) => indexOf(child, name)),
      comparisons: key.columns.map((name, at) =>
        comparisonOf(child.replica?.definition.columns.find(isNamed(name)), key.collations?.[at]),
      ),
    };
    this.#edges.set(signatureOf(childId, key), edge);
    parent.toChildren.push(edge);
    child.toParents.push(edge);
  }

  #node(id: string): TableNode {
    const node = this.#nodes.get(id) ?? { id, replica: this.#replicaOf(id), toParents: [], toChildren: [] };
    this.#nodes.set(id, node);
    if (node.replica) this.#byTable.set(node.replica.table, node);
    return node;
  }

  #replicaOf(id: string): Replica | undefined {
    const tracked = this.#tracked.get(id);
    if (!tracked || tracked.needsSnapshot || tracked.isSlicing) return undefined;
    return { tracked, table: tracked.table, definition: tracked.definition, spool: tracked.spool };
  }
}

/** The edges that may act next, once `edge` has changed its child's rows. */
export function edgesAfter(edge: Edge, trigger: Trigger): Edge[] {
  const effect = effectOf(edge, trigger);
  return edge.child.toChildren.filter(
    (next) => actionOf(next, effect) && (effect === 'delete' || overlap(next.key.referenced, edge.key.columns)),
  );
}

/** Every edge that may act when these do. */
function closureOf(edges: readonly Edge[], trigger: Trigger): Edge[] {
  const seen = { delete: new Set<Edge>(), update: new Set<Edge>() };
  const visit = (edge: Edge, cause: Trigger) => {
    if (!actionOf(edge, cause) || seen[cause].has(edge)) return;
    seen[cause].add(edge);
    for (const next of edgesAfter(edge, cause)) visit(next, effectOf(edge, cause));
  };
  for (const edge of edges) visit(edge, trigger);
  return [...seen.delete, ...seen.update];
}

/** Every table whose rows may change when these edges act. */
export function reachOf(edges: readonly Edge[], trigger: Trigger): TableNode[] {
  return closureOf(edges, trigger).map(({ child }) => child);
}

/** The same, but for what the keys of `table` on itself do to it. The replay of its copy works that out. */
export function reachBeyond(table: TableNode, edges: readonly Edge[], trigger: Trigger): TableNode[] {
  const others = closureOf(edges, trigger).filter(({ parent, child }) => parent !== table || child !== table);
  return others.map(({ child }) => child);
}

/** Why the definitions alone rule out working out what an edge does to a replicated child. */
export function obstacleOf(edge: Edge, trigger: Trigger): string | undefined {
  const { key, child, columns, comparisons } = edge;
  const { table, definition } = child.replica as Replica;
  if (!table.key?.length) return 'it has no key';
  if (columns.includes(-1)) return 'a column of the foreign key is left out';
  if (comparisons.includes(undefined)) return 'firn cannot compare the values of the foreign key as the server does';
  if (effectOf(edge, trigger) === 'delete') return undefined;
  if (definition.columns.some(({ derived }) => derived === 'formula')) return 'it has a generated column';
  const sharesColumn = child.toParents.some((other) => other !== edge && overlap(other.key.columns, key.columns));
  const nullsReferenced =
    actionOf(edge, trigger) === 'setNull' && child.toChildren.some((next) => overlap(next.key.referenced, key.columns));
  return sharesColumn || nullsReferenced ? 'the result depends on the order of its foreign keys' : undefined;
}

/** The columns of a table that cascades read or write, with its key. */
export function columnsOf({ replica, toParents, toChildren }: TableNode): number[] {
  const used = [...toParents.flatMap(({ columns }) => columns), ...toChildren.flatMap(({ referenced }) => referenced)];
  return [...new Set([...(replica?.table.key ?? []), ...used])].filter((column) => column >= 0);
}

const isNamed = (name: string) => (column: { readonly name: string }) => column.name.toLowerCase() === name;
const indexOf = ({ replica }: TableNode, name: string) => replica?.table.columns.findIndex(isNamed(name)) ?? -1;

function comparisonOf(column: DefinedColumn | undefined, collation: string | null | undefined): Comparison | undefined {
  const parts = column && partsOf(column);
  if (!parts) return undefined;
  if (parts.family === 'integer' || /^(uuid|date|(var)?binary)$/.test(parts.name)) return 'exact';
  if (!isShortString(parts) || !collation) return undefined;
  if (collation.endsWith('_bin')) return 'padded';
  return PLAIN_CASELESS.test(collation) ? 'caseless' : undefined;
}
