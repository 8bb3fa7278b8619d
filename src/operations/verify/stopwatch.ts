/** Adds up how long pieces of work take. */
export class Stopwatch {
  ms = 0;

  /** Returns the function that stops it again. */
  start(): () => void {
    const started = performance.now();
    return () => {
      this.ms += performance.now() - started;
    };
  }

  time<T>(work: Promise<T>): Promise<T> {
    return work.finally(this.start());
  }
}
