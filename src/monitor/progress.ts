import type { Log } from '../core/log.ts';
import type { SourceStatus } from '../core/source.ts';

type Copy = NonNullable<SourceStatus['copies']>[number];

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
  const timer = setInterval(
    () => {
      const copies = status().copies ?? [];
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

/** The estimate comes from the source's statistics, so a copy may pass it. */
function fractionOf({ rows, estimate }: Copy): number {
  return estimate ? Math.min(rows / estimate, 0.99) : 0;
}

function describe(copy: Copy): string {
  const rows = `${copy.rows.toLocaleString('en-US')} rows`;
  return copy.estimate ? `${rows}, about ${Math.floor(fractionOf(copy) * 100)}%` : rows;
}

/** Whatever else is written to the terminal, such as a log line, erases the bar first. */
async function barOn(output: NodeJS.WriteStream): Promise<(copy: Copy | undefined) => void> {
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
