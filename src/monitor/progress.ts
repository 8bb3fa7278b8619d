import type { Log } from '../core/log.ts';
import type { SourceStatus } from '../core/source.ts';

type Copy = NonNullable<SourceStatus['copies']>[number];

/** A copy, with its speed once it has been seen to move. */
interface TimedCopy extends Copy {
  readonly rowsPerSecond?: number;
  readonly secondsLeft?: number;
}

export interface Progress {
  stop(): void;
}

const [DRAW_EVERY, LOG_EVERY] = [200, 10_000];

/** Shows how far a copy has got: as a bar on a terminal, and otherwise as a log line now and then. */
export async function showProgress(
  status: () => SourceStatus,
  log: Log,
  output: NodeJS.WriteStream = process.stderr,
): Promise<Progress> {
  const view = output.isTTY ? await barOn(output) : undefined;
  const timed = stopwatch();
  const timer = setInterval(
    () => {
      const copies = timed(status().copies ?? []);
      if (view) view(copies[0]);
      else for (const copy of copies) log.info({ ...copy }, `copying ${copy.table}: ${describe(copy)}`);
    },
    view ? DRAW_EVERY : LOG_EVERY,
  ).unref();
  return {
    stop() {
      clearInterval(timer);
      view?.(undefined);
    },
  };
}

/** Measures each copy from when it was first seen, since one that has resumed begins with rows already. */
function stopwatch(): (copies: readonly Copy[]) => TimedCopy[] {
  let starts = new Map<string, { readonly at: number; readonly rows: number }>();
  return (copies) => {
    const [now, known] = [performance.now(), starts];
    starts = new Map();
    return copies.map((copy) => {
      const earlier = known.get(copy.table);
      const start = earlier && earlier.rows <= copy.rows ? earlier : { at: now, rows: copy.rows };
      starts.set(copy.table, start);
      if (copy.rows === start.rows) return copy;
      const rate = ((copy.rows - start.rows) * 1000) / (now - start.at);
      const left = (copy.estimate ?? 0) - copy.rows;
      return { ...copy, rowsPerSecond: Math.ceil(rate), secondsLeft: left > 0 ? Math.ceil(left / rate) : undefined };
    });
  };
}

/** The estimate comes from the source's statistics, so a copy may pass it. */
function fractionOf({ rows, estimate }: Copy): number {
  return estimate ? Math.min(rows / estimate, 0.99) : 0;
}

function describe(copy: TimedCopy): string {
  const { rows, estimate, rowsPerSecond, secondsLeft } = copy;
  const parts = [
    `${rows.toLocaleString('en-US')} rows`,
    estimate && `about ${Math.floor(fractionOf(copy) * 100)}%`,
    rowsPerSecond && `${rowsPerSecond.toLocaleString('en-US')}/s`,
    secondsLeft && `${spanOf(secondsLeft)} left`,
  ];
  return parts.filter(Boolean).join(', ');
}

function spanOf(seconds: number): string {
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** Whatever else is written to the terminal, such as a log line, erases the bar first. */
async function barOn(output: NodeJS.WriteStream): Promise<(copy: TimedCopy | undefined) => void> {
  const { Format, Presets } = (await import('cli-progress')).default;
  const { barCompleteChar, barIncompleteChar } = Presets.shades_classic;
  const [barsize, erase] = [24, '\r\x1b[K'];
  const options = {
    barsize,
    barGlue: '',
    barCompleteString: barCompleteChar.repeat(barsize),
    barIncompleteString: barIncompleteChar.repeat(barsize),
  };
  const write = output.write.bind(output) as (...args: unknown[]) => boolean;
  let isShown = false;
  output.write = (...args: unknown[]) => {
    if (isShown) write(erase);
    isShown = false;
    return write(...args);
  };
  return (copy) => {
    if (!copy && !isShown) return;
    const line = copy ? `${Format.BarFormat(fractionOf(copy), options)} ${describe(copy)}  ${copy.table}` : '';
    write(erase + line.replace(/\p{Cc}/gu, ' ').slice(0, (output.columns || 80) - 1));
    isShown = copy !== undefined;
  };
}
