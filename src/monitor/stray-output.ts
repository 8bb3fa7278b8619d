import { format } from 'node:util';

/** Turns what Node and libraries would print on standard error into log lines, so that a JSON log holds only JSON. */
export function logStrayOutput(): void {
  // The log is loaded only when it is needed, which keeps short commands quick.
  const warn = (from: string, message: string) =>
    void import('./log.ts').then(({ createLog }) => createLog().warn({ from }, message)).catch(() => {});
  process.removeAllListeners('warning');
  process.on('warning', ({ name, message }) => warn('node', `${name}: ${message}`));
  for (const method of ['warn', 'error'] as const) console[method] = (...parts) => warn('console', format(...parts));
}
