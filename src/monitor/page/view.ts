import type { PipelineStatus } from '../../core/status.ts';
import { formatBytes, formatCount, formatDuration, formatTimeOfDay } from '../format.ts';
import type { Observation } from '../metrics.ts';
import { chart, type Point } from './chart.ts';
import { type Content, html, type Markup } from './html.ts';
import { tableBanners, tablesSection } from './tables.ts';

const SHOWN = { batches: 6, errors: 6 };
const NONE = '–';

/** A refresh replaces each element that has `data-live`. The filter's input is outside them, so typing is not disturbed. */
export function view(observation: Observation, query: URLSearchParams): Markup {
  const { about, status, health, now } = observation;
  const state = health.stuck ? 'stuck' : status.state;
  const trouble = health.stuck ?? (state === 'retrying' && status.lastError?.message);
  const rates = ratesOf(status);
  const lags = status.recentBatches.flatMap(({ lagMs }, index) =>
    lagMs === null ? [] : { ...(rates[index] as Point), value: lagMs },
  );
  return html`<div id="top" class="stack" data-live><header>
      <h1><span>firn</span> ${about.name}</h1><b class="state ${state}">${state}</b>
      <p>${about.source} → ${about.target} · up ${formatDuration(now - status.startedAt)} · ${formatTimeOfDay(now)} UTC</p>
    </header>
    ${trouble && html`<p class="trouble" role="alert">${trouble}</p>`}
    ${tableBanners(status.tables)}
    <dl>${tiles(observation, rates.at(-1))}</dl>
    <div class="pair">
      ${chart({ title: 'Lag, source commit to target commit', form: 'line', points: lags, now, label: formatDuration })}
      ${chart({ title: 'Changes per second', form: 'bars', points: rates, now, label: formatCount })}
    </div></div>
    ${tablesSection(status.tables, query, now)}
    <div id="bottom" class="stack" data-live><div class="pair">${batches(status)}${errors(status)}</div>
    <footer><p>${footnotes(status).join(' · ')}</p><a href="metrics">metrics</a></footer></div>`;
}

/** Each batch's changes, spread over the time since the batch before. */
function ratesOf({ recentBatches, totals, startedAt }: PipelineStatus): Point[] {
  const isFirst = recentBatches.length === totals.batches;
  return recentBatches.map(({ committedAt: to, changes }, index) => {
    const next = recentBatches[1]?.committedAt ?? to;
    // The batch before the oldest one kept is forgotten, so it is taken to have come at the same pace.
    const from = recentBatches[index - 1]?.committedAt ?? (isFirst ? startedAt : to - (next - to));
    return { from, to, value: (changes * 1000) / Math.max(to - from, 1) };
  });
}

function tiles({ status, about, now }: Observation, rate: Point | undefined): Markup[] {
  const { lastBatch, totals, source, pendingSince } = status;
  const tile = (name: string, value: string, note: string) =>
    html`<div><dt>${name}</dt><dd>${value}</dd><dd class="note">${note}</dd></div>`;
  const ago = (time: number) => `${formatDuration(now - time)} ago`;
  // After two empty windows the last batch's rate is no longer the present one.
  const isIdle = pendingSince === null && (!rate || now - rate.to > 2 * about.rollInterval);
  return [
    tile(
      'Lag',
      known(status.lagMs, formatDuration),
      lastBatch ? `committed ${ago(lastBatch.committedAt)}` : 'no batch since the start',
    ),
    tile(
      'Changes per second',
      known(isIdle ? 0 : rate?.value, formatCount),
      `${formatCount(totals.changes)} since the start`,
    ),
    tile(
      'Fold ratio',
      known(totals.rows ? totals.changes / totals.rows : null, (ratio) => `${ratio.toFixed(1)} : 1`),
      'changes per staged row',
    ),
    tile(
      'Pending',
      formatCount(status.pendingChanges),
      pendingSince === null ? 'all committed' : `oldest read ${ago(pendingSince)}`,
    ),
    tile(
      'Unread',
      known(source.backlogBytes, formatBytes),
      source.lastHeardAt ? `source heard ${ago(source.lastHeardAt)}` : 'source not heard yet',
    ),
  ];
}

function batches({ recentBatches }: PipelineStatus): Markup {
  const rows = recentBatches
    .slice(-SHOWN.batches)
    .reverse()
    .map(({ batch, committedAt, changes, rows: staged, statements, ms, lagMs }) => [
      batch,
      formatTimeOfDay(committedAt),
      ...[changes, staged, statements].map(formatCount),
      formatDuration(Object.values(ms).reduce((sum, each) => sum + each)),
      known(lagMs, formatDuration),
    ]);
  const columns = ['batch', 'committed', 'changes', 'rows', 'statements', 'took', 'lag'];
  return grid('Recent batches', columns, rows, rows.length === 0 && 'None since the start');
}

function errors({ recentErrors }: PipelineStatus): Markup {
  const items = recentErrors
    .slice(-SHOWN.errors)
    .reverse()
    .map(
      ({
        at,
        code,
        message,
        place,
      }) => html`<li><code>${code}</code><time>${new Date(at).toISOString().slice(0, 10)} ${formatTimeOfDay(at)}</time>
        <p>${message}${place && html` <span class="note">${place}</span>`}</p></li>`,
    );
  const list = items.length ? html`<ul>${items}</ul>` : html`<p class="empty">None since the start</p>`;
  return html`<section><h2>Recent errors</h2>${list}</section>`;
}

function footnotes({ position, source }: PipelineStatus): string[] {
  return [
    `position ${position ?? 'none yet'}`,
    source.oldestFileNeeded ? `oldest file needed ${source.oldestFileNeeded}` : [],
    source.heldBytes === undefined ? [] : `log held at the source ${formatBytes(source.heldBytes)}`,
    `memory ${formatBytes(process.memoryUsage.rss())}`,
  ].flat();
}

function grid(title: string, columns: readonly string[], rows: readonly Content[][], note: string | false): Markup {
  const table = html`<table><thead><tr>${columns.map((name) => html`<th>${name}</th>`)}</tr></thead>
    <tbody>${rows.map((row) => html`<tr>${row.map((cell) => html`<td>${cell}</td>`)}</tr>`)}</tbody></table>`;
  return html`<section><h2>${title}</h2>${rows.length > 0 && table}${note && html`<p class="empty">${note}</p>`}</section>`;
}

function known(value: number | null | undefined, spell: (value: number) => string): string {
  return typeof value === 'number' ? spell(value) : NONE;
}
