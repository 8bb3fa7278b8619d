import { Notifier } from './notifier.ts';

/** A `Notifier` on the system clock, for the binlog connection. */
export class Bell extends Notifier {
  readonly ring = this.notify;
}
