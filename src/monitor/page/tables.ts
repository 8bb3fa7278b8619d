import { COUNT_NAMES } from '../../checkpoint/table-counts.ts';
import { byUrgency, isInTrouble, TABLE_STATES, type TableReport } from '../../core/status.ts';
import { formatCount, formatDuration, formatNames } from '../format.ts';
import { type Content, html, type Markup } from './html.ts';

const PAGE_SIZE = 100;

type Order = (a: TableReport, b: TableReport) => number;

/** Each column's order, by its heading. The first click on a heading puts the most interesting rows first. */
const ORDERS = new Map<string, Order>([
  ['table', (a, b) => (a.table < b.table ? -1 : 1)],
  ...COUNT_NAMES.map((count): [string, Order] => [count, (a, b) => b[count] - a[count]]),
  ['last change', (a, b) => (b.changedAt ?? 0) - (a.changedAt ?? 0)],
  ['found equal', (a, b) => (a.equalAt ?? 0) - (b.equalAt ?? 0)],
  ['state', byUrgency],
]);

/** What the reader has asked for. It is the page's query string, so a link can be shared and a refresh keeps it. */
class Choice {
  readonly text: string;
  readonly state: string;
  readonly column: string;
  readonly isReversed: boolean;
  readonly page: number;
  readonly #query: URLSearchParams;

  constructor(query: URLSearchParams) {
    const sort = query.get('sort') ?? '';
    this.#query = query;
    this.text = query.get('q') ?? '';
    this.state = query.get('state') ?? '';
    this.column = ORDERS.has(sort) ? sort : 'state';
    this.isReversed = query.has('reverse');
    this.page = Math.max(1, Number.parseInt(query.get('page') ?? '', 10) || 1);
  }

  /** The address of this choice with some parameters changed. Null removes one. It leads to page 1 unless told. */
  link(changes: Readonly<Record<string, string | null>>): string {
    const query = new URLSearchParams(this.#query);
    for (const [name, value] of Object.entries({ page: null, ...changes })) {
      if (value === null) query.delete(name);
      else query.set(name, value);
    }
    return `?${query}#tables`;
  }

  matchesText({ table, sources, reason }: TableReport): boolean {
    const wanted = this.text.trim().toLowerCase();
    return [table, ...sources, reason ?? ''].some((text) => text.toLowerCase().includes(wanted));
  }
}

/** A line for each state in which tables are wrong or falling behind, for the top of the page. */
export function tableBanners(tables: readonly TableReport[]): Markup[] {
  return (['blocked', 'drifted', 'paused'] as const).flatMap((state) => {
    const names = tables.filter((table) => table.state === state).map(({ table }) => table);
    if (names.length === 0) return [];
    return html`<p class="trouble">${formatNames(names)} ${names.length === 1 ? 'is' : 'are'} ${state}.
      <a href="?state=${state}#tables">See why</a></p>`;
  });
}

/** The server sorts, filters and pages, so that a refresh stays small with thousands of tables. */
export function tablesSection(tables: readonly TableReport[], query: URLSearchParams, now: number): Markup {
  const choice = new Choice(query);
  const found = tables.filter((table) => choice.matchesText(table));
  const chosen = found.filter(({ state }) => choice.state === '' || state === choice.state);
  chosen.sort(ORDERS.get(choice.column));
  if (choice.isReversed) chosen.reverse();
  const empty = html`<p class="empty">${tables.length === 0 ? 'No table has changed yet' : 'No table matches'}</p>`;
  return html`<section id="tables">
    <div class="bar"><h2>Tables</h2><nav id="states" data-live>${stateLinks(found, choice)}</nav>
      <input id="filter" type="search" placeholder="Filter by name or reason" aria-label="Filter the tables" value="${choice.text}"></div>
    <div id="rows" data-live>${chosen.length === 0 ? empty : onePage(chosen, choice, now)}</div></section>`;
}

function stateLinks(tables: readonly TableReport[], choice: Choice): Content {
  const link = (state: string, count: number) =>
    html`<a class="chip ${state || 'all'}" aria-current="${String(state === choice.state)}"
      href="${choice.link({ state: state || null })}">${state || 'all'} ${formatCount(count)}</a>`;
  const links = TABLE_STATES.map((state) => {
    const count = tables.filter((table) => table.state === state).length;
    return (count > 0 || state === choice.state) && link(state, count);
  });
  return [link('', tables.length), links];
}

function onePage(tables: readonly TableReport[], choice: Choice, now: number): Markup {
  const pages = Math.ceil(tables.length / PAGE_SIZE);
  const page = Math.min(choice.page, pages);
  const rows = tables.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map((table) => rowsOf(table, now));
  const turn = (to: number, label: string) =>
    to >= 1 && to <= pages && html`<a href="${choice.link({ page: String(to) })}">${label}</a>`;
  const pager = html`<p class="empty">${turn(page - 1, 'previous')} page ${page} of ${pages} ${turn(page + 1, 'next')}</p>`;
  return html`<table><thead><tr>${[...ORDERS.keys()].map((column) => heading(column, choice))}</tr></thead>
    <tbody>${rows}</tbody></table>${pages > 1 && pager}`;
}

function heading(column: string, choice: Choice): Markup {
  const isSorted = column === choice.column;
  const href = choice.link({ sort: column, reverse: isSorted && !choice.isReversed ? '1' : null });
  return html`<th><a href="${href}">${column}</a>${isSorted && (choice.isReversed ? ' ▴' : ' ▾')}</th>`;
}

/** The table's row, and under it the reason and the fix if it has any. */
function rowsOf(table: TableReport, now: number): Markup {
  const { changedAt, equalAt, since, reason, fix } = table;
  const cells = [
    table.table,
    ...COUNT_NAMES.map((count) => marked(table[count], count === 'rejects')),
    changedAt === null ? '–' : `${formatDuration(now - changedAt / 1000)} ago`,
    equalAt === undefined ? '–' : `${formatDuration(now - equalAt)} ago`,
    stateCell(table),
  ];
  const age = since !== null && html` <span class="note">· ${table.state} for ${formatDuration(now - since)}</span>`;
  const why = html`<tr class="why"><td colspan="${cells.length}">${reason}${age}
    ${fix !== null && html`<p><b>Fix:</b> ${fix}</p>`}</td></tr>`;
  return html`<tr class="${isInTrouble(table) && 'bad'}">${cells.map((cell) => html`<td>${cell}</td>`)}</tr>${reason !== null && why}`;
}

function stateCell({ state, progress }: TableReport): Markup {
  const chip = html`<span class="chip ${state}">${state}</span>`;
  if (!progress) return chip;
  const { rows, estimate } = progress;
  const bar = estimate
    ? html`<progress value="${Math.min(rows / estimate, 0.99).toFixed(2)}"></progress>`
    : html`<progress></progress>`;
  return html`${bar} ${formatCount(rows)} rows ${chip}`;
}

function marked(count: number, isBad: boolean): Content {
  if (count === 0) return html`<span class="zero">0</span>`;
  return isBad ? html`<b class="bad">${formatCount(count)}</b>` : formatCount(count);
}
