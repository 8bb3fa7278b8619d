const DAY_MS = 86_400_000;

/** Reads wall-clock times in named time zones, such as `US/Pacific`. */
export class Zones {
  readonly #formats = new Map<string, Intl.DateTimeFormat>();

  /**
   * The zone's offset from UTC, in seconds, when its clocks show `wallMs`. `isCertain` is false for a time that the
   * clocks skip or repeat. Undefined for an unknown zone.
   */
  offsetAt(zone: string, wallMs: number): { seconds: number; isCertain: boolean } | undefined {
    const format = this.#formatOf(zone);
    if (!format) return undefined;
    const nearby = [...new Set([wallMs - DAY_MS, wallMs + DAY_MS].map((ms) => offsetOf(format, ms)))];
    const possible = nearby.filter((seconds) => offsetOf(format, wallMs - seconds * 1000) === seconds);
    return { seconds: possible[0] ?? nearby[0] ?? 0, isCertain: possible.length === 1 };
  }

  #formatOf(zone: string): Intl.DateTimeFormat | undefined {
    try {
      const format =
        this.#formats.get(zone) ?? new Intl.DateTimeFormat('en', { timeZone: zone, timeZoneName: 'longOffset' });
      this.#formats.set(zone, format);
      return format;
    } catch {
      return undefined;
    }
  }
}

function offsetOf(format: Intl.DateTimeFormat, instantMs: number): number {
  const [, sign, hours = 0, minutes = 0, seconds = 0] =
    /GMT([+-])(\d\d):(\d\d)(?::(\d\d))?/.exec(format.format(instantMs)) ?? [];
  return (sign === '-' ? -1 : 1) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
}
