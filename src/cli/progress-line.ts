import { visible } from '../core/visible.ts';

const REDRAW_MS = 250;
const ERASE_LINE = '\r\x1b[K';

type Terminal = Pick<NodeJS.WriteStream, 'isTTY' | 'columns' | 'write'>;

/** One line that says what a command is doing and for how long. Anything but a terminal gets nothing. */
export class ProgressLine {
  readonly #terminal: Terminal;
  #text = '';
  #timer: NodeJS.Timeout | undefined;

  constructor(terminal: Terminal) {
    this.#terminal = terminal;
  }

  show(text: string): void {
    this.#text = text;
    if (this.#timer || !this.#terminal.isTTY) return;
    const began = Date.now();
    const draw = () => {
      const line = `${visible(this.#text)} (${Math.floor((Date.now() - began) / 1000)} s)`;
      this.#terminal.write(ERASE_LINE + line.slice(0, (this.#terminal.columns || 80) - 1));
    };
    this.#timer = setInterval(draw, REDRAW_MS).unref();
    draw();
  }

  /** Call it before printing anything else. */
  clear(): void {
    if (!this.#timer) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#terminal.write(ERASE_LINE);
  }
}
