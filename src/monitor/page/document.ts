import { createHash } from 'node:crypto';
import type { Observation } from '../metrics.ts';
import { html } from './html.ts';
import { view } from './view.ts';

const STYLE = `
:root { color-scheme: light dark; --page: #f2f6fa; --card: #fff; --rule: #e0e7ef; --ink: #16222f; --dim: #5d6f83;
  --ice: #1877c9; --teal: #2aa7ad; --good: #12804a; --warn: #a85d00; --bad: #c62f3b }
@media (prefers-color-scheme: dark) { :root { --page: #0d141c; --card: #151f2b; --rule: #263444; --ink: #e4ecf5;
  --dim: #8fa2b7; --ice: #5ab0f5; --teal: #3cc2c8; --good: #4fcf8d; --warn: #f2b04c; --bad: #ff7b84 } }
* { box-sizing: border-box; margin: 0 }
body { background: var(--page); color: var(--ink); font: 14px/1.45 Inter, system-ui, sans-serif }
main, .stack { display: grid; grid-template-columns: minmax(0, 1fr); gap: 14px }
main { max-width: 1240px; margin: auto; padding: 22px 24px }
header, footer { display: flex; flex-wrap: wrap; align-items: center; gap: 6px 14px }
header p, footer a { margin-left: auto }
header p, footer, dt, th, time, .note, .empty, .zero { color: var(--dim) }
footer, .note, th, time { font-size: 12.5px }
footer, h1, li, .trouble { overflow-wrap: anywhere }
a, h1 span { color: var(--ice) }
h1 { font-size: 22px; font-weight: 600 }
h2 { margin-bottom: 8px; font-size: 14px; font-weight: 600 }
.state, .chip { padding: 2px 11px; border-radius: 99px; color: var(--warn); font-size: 13px; font-weight: 600;
  background: color-mix(in srgb, currentColor 13%, transparent) }
.state::before { content: '● ' }
.chip { font-size: 12.5px; text-decoration: none; white-space: nowrap }
a.chip[aria-current=true] { box-shadow: 0 0 0 1.5px currentColor }
.all, .skipped, .dropped { color: var(--dim) }
.copying, .waiting { color: var(--ice) }
.running, .following { color: var(--good) }
.stuck, .blocked, .drifted, b.bad, tr.bad td:first-child, code { color: var(--bad) }
.trouble { padding: 10px 16px; border-radius: 10px; color: var(--bad);
  background: color-mix(in srgb, currentColor 11%, var(--card)) }
#lost { position: sticky; top: 0; z-index: 1; border-radius: 0; text-align: center }
#lost:not([hidden]) + main { opacity: .45; filter: grayscale(1) }
dl, .pair { display: grid; gap: 14px; grid-template-columns: repeat(auto-fit, minmax(170px, 1fr)) }
.pair { grid-template-columns: repeat(auto-fit, minmax(min(460px, 100%), 1fr)) }
section, dl div { padding: 14px 18px; border: 1px solid var(--rule); border-radius: 10px; background: var(--card); overflow-x: auto }
dt + dd { font-size: 26px; font-weight: 600; letter-spacing: -.02em }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 5px 0 5px 14px; text-align: right; white-space: nowrap }
th { font-weight: 500 }
td, li + li { border-top: 1px solid var(--rule) }
th:first-child, td:first-child { padding-left: 0; text-align: left; font-weight: 500 }
.bar, nav { display: flex; flex-wrap: wrap; align-items: center; gap: 8px }
.bar { margin-bottom: 8px }
.bar h2 { margin: 0 6px 0 0 }
input { width: 230px; margin-left: auto; padding: 5px 10px; border: 1px solid var(--rule); border-radius: 7px;
  background: var(--page); color: inherit; font: inherit }
#rows { overflow-x: auto }
th a { color: inherit; text-decoration: none }
tr.why td { padding: 0 0 7px 14px; border: 0; font-size: 13px; font-weight: 400; white-space: normal; overflow-wrap: anywhere }
tr.why p { white-space: pre-wrap }
progress { width: 110px; margin-right: 6px; vertical-align: middle; accent-color: var(--ice) }
ul { padding: 0; list-style: none }
li { padding: 7px 0 }
time { float: right }
code { font: 600 12.5px ui-monospace, monospace }
.empty { padding: 14px 0; text-align: center }
.tall { padding: 70px 0 }
svg { display: block; width: 100% }
svg line { stroke: var(--rule) }
svg text { fill: var(--dim); font-size: 11px }
polyline { fill: none; stroke: var(--ice); stroke-width: 1.8; stroke-linejoin: round }
polygon { fill: var(--ice); opacity: .1 }
circle { fill: var(--ice) }
rect { fill: var(--teal) }
`;

/** Fetches the page again and swaps its live parts: every two seconds, and as the reader types in the filter. */
const SCRIPT = `
async function refresh() {
  const asked = location.href;
  const text = await fetch(asked, { signal: AbortSignal.timeout(10000) }).then((reply) => reply.text()).catch(() => '');
  const parts = new DOMParser().parseFromString(text, 'text/html').querySelectorAll('[data-live]');
  document.querySelector('#lost').hidden = parts.length > 0;
  if (asked === location.href) for (const part of parts) document.getElementById(part.id).replaceWith(part);
}
async function follow() {
  const isSelectingText = !getSelection().isCollapsed;
  if (!isSelectingText) await refresh();
  setTimeout(follow, 2000);
}
setTimeout(follow, 2000);
document.querySelector('#filter').addEventListener('input', ({ target }) => {
  const url = new URL(location.href);
  url.searchParams.set('q', target.value);
  url.searchParams.delete('page');
  history.replaceState(null, '', url);
  refresh();
});
`;

const hash = (text: string) => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

/** The browser runs only the script and style above, and loads nothing from anywhere else. */
export const PAGE_POLICY = `default-src 'none'; connect-src 'self'; img-src data:; script-src ${hash(SCRIPT)}; style-src ${hash(STYLE)}`;

export function page(observation: Observation, query: URLSearchParams): string {
  const head = html`<!doctype html><html lang="en"><meta charset="utf-8"><link rel="icon" href="data:,">
    <meta name="viewport" content="width=device-width, initial-scale=1"><title>${observation.about.name} · firn</title>`;
  const body = html`<p id="lost" class="trouble" role="alert" hidden>firn does not answer. This is the last that it said.</p>
    <main id="firn">${view(observation, query)}</main>`;
  return `${head.text}<style>${STYLE}</style>${body.text}<script>${SCRIPT}</script></html>`;
}
