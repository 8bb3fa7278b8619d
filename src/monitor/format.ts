const TIME_UNITS = [
  ['days', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
] as const;
const SIZE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
const NAMES_SHOWN = 5;

export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  const [unit, size] = TIME_UNITS.find(([, each]) => ms >= 2 * each) ?? ['s', 1000];
  return `${Number((ms / size).toFixed(1))} ${unit}`;
}

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_UNITS.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${SIZE_UNITS[power]}`;
}

export function formatCount(count: number): string {
  return count.toLocaleString('en-US', { maximumFractionDigits: count < 10 ? 2 : 0 });
}

/** The first few, and how many more there are. */
export function formatNames(names: readonly string[]): string {
  const shown = names.slice(0, NAMES_SHOWN).join(', ');
  return names.length > NAMES_SHOWN ? `${shown} and ${formatCount(names.length - NAMES_SHOWN)} more` : shown;
}

/** In UTC, as the log has it. */
export function formatTimeOfDay(time: number): string {
  return new Date(time).toISOString().slice(11, 19);
}
