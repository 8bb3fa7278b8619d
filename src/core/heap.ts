import { setFlagsFromString } from 'node:v8';

/**
 * Lets the heap grow further between two full garbage collections. V8 counts every new buffer towards the next one, and
 * firn's heap is small beside the buffers that pass through it. By default a copy brings on ten a second, which take
 * a quarter of its CPU. Call it once, as the process starts.
 */
export function collectGarbageLessOften(): void {
  setFlagsFromString('--heap-growing-percent=300');
}
