import { formatTimeOfDay } from '../format.ts';
import { html, type Markup } from './html.ts';

/** A value that held from one time to another. */
export interface Point {
  readonly from: number;
  readonly to: number;
  readonly value: number;
}

export interface Chart {
  readonly title: string;
  readonly form: 'line' | 'bars';
  readonly points: readonly Point[];
  readonly now: number;
  label(value: number): string;
}

const [WIDTH, HEIGHT] = [560, 170];
const PLOT = { left: 58, right: WIDTH - 6, top: 10, bottom: HEIGHT - 22 };

/** The time axis runs up to now, so a pipeline that has gone quiet shows as an empty stretch. */
export function chart({ title, form, points, now, label }: Chart): Markup {
  const [first] = points;
  if (!first) return html`<section><h2>${title}</h2><p class="empty tall">Nothing to draw yet</p></section>`;
  const top = roundUp(Math.max(...points.map(({ value }) => value)));
  const span = Math.max(now - first.from, 1);
  const x = (time: number) => fixed(PLOT.left + ((time - first.from) / span) * (PLOT.right - PLOT.left));
  const y = (value: number) => fixed(PLOT.bottom - (value / top) * (PLOT.bottom - PLOT.top));
  const tip = ({ to, value }: Point) => html`<title>${formatTimeOfDay(to)}: ${label(value)}</title>`;

  const grid = [0, top / 2, top].map(
    (value) => html`<line x1="${PLOT.left}" x2="${PLOT.right}" y1="${y(value)}" y2="${y(value)}"/>
      <text x="${PLOT.left - 8}" y="${y(value) + 4}" text-anchor="end">${value ? label(value) : 0}</text>`,
  );
  const times = ['start', 'middle', 'end'].map((anchor, index) => {
    const time = first.from + (span * index) / 2;
    return html`<text x="${x(time)}" y="${HEIGHT - 4}" text-anchor="${anchor}">${formatTimeOfDay(time)}</text>`;
  });
  const path = points.map(({ to, value }) => `${x(to)},${y(value)}`).join(' ');
  const line = () => html`<polygon points="${x(first.to)},${y(0)} ${path} ${x((points.at(-1) ?? first).to)},${y(0)}"/>
    <polyline points="${path}"/>
    ${points.map((point) => html`<circle cx="${x(point.to)}" cy="${y(point.value)}" r="2">${tip(point)}</circle>`)}`;
  const bar = (point: Point) => html`<rect x="${x(point.from)}" y="${y(point.value)}" rx="1"
    width="${fixed(Math.max(x(point.to) - x(point.from) - 1.5, 1))}" height="${fixed(y(0) - y(point.value))}">${tip(point)}</rect>`;
  return html`<section><h2>${title}</h2><svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="${title}">
    ${grid}${times}${form === 'line' ? line() : points.map(bar)}</svg></section>`;
}

/** Rounds the top of an axis up to a number whose half is a round number too. */
function roundUp(value: number): number {
  if (!(value > 0)) return 2;
  const decade = 10 ** Math.floor(Math.log10(value));
  return ([1, 2, 3, 4, 6, 8].find((step) => step * decade >= value) ?? 10) * decade;
}

function fixed(value: number): number {
  return Number(value.toFixed(1));
}
