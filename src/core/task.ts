import type { Position, SourceEvent } from './event.ts';

/** Sees a pipeline's events go by, before the target has them. */
export interface Observer {
  /** As the source gave it. */
  read(event: SourceEvent): void;
  /** As the mapping passed it on. */
  mapped(event: SourceEvent): void;
}

/** Something to commit between two of the source's transactions. */
export interface Task {
  /** Asked at each commit. By default the first will do. */
  isDue?(position: Position | null): boolean;
  /** Called once, at that point of the stream. The events are as the mapping would pass them on. */
  events?(): readonly SourceEvent[];
}
