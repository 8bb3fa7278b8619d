import { ZSTDDecoder } from 'zstddec/stream';

// `node:zlib` has zstd only from Node 22, and it cannot expand piece by piece without waiting for the event loop.

/** How many compressed bytes the library is given at a time. */
const INPUT_BYTES = 16 * 1024;
/** The library does not report damage: it stops taking input, and returns empty pieces for ever. */
const MAX_EMPTY_PIECES = 8;

/** Compiles the library's WebAssembly, once per process. Await it before the first `unzstd`. */
export const loadZstd = (): Promise<void> => new ZSTDDecoder().init();

/**
 * Expands zstd frames as the caller takes the pieces, so the whole result is never held. It throws if the input is
 * damaged or cut short. A caller that stops early must call `return`, as `for...of` does, to free the decoder.
 */
export function* unzstd(compressed: Uint8Array): Generator<Uint8Array, void> {
  const stop = { requested: false };
  const pieces = expand(compressed, stop);
  try {
    for (let piece = pieces.next(); !piece.done; piece = pieces.next()) yield piece.value;
  } finally {
    // The library frees its memory only when its input ends, so end the input and let it finish.
    stop.requested = true;
    try {
      while (!pieces.next().done);
    } catch {
      // It reports that the input was cut short, which is what the caller asked for.
    }
  }
}

function* expand(compressed: Uint8Array, stop: { readonly requested: boolean }): Generator<Uint8Array, void> {
  let emptyPieces = 0;
  function* input() {
    for (let at = 0; at < compressed.length && !stop.requested; at += INPUT_BYTES) {
      emptyPieces = 0;
      yield compressed.subarray(at, at + INPUT_BYTES);
    }
  }
  for (const piece of new ZSTDDecoder().decodeStreaming(input())) {
    emptyPieces = piece.length > 0 ? 0 : emptyPieces + 1;
    if (emptyPieces > MAX_EMPTY_PIECES) throw new RangeError('the data is not valid zstd');
    if (piece.length > 0) yield piece;
  }
}
