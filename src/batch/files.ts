import { closeSync, constants, mkdirSync, openSync, writevSync } from 'node:fs';
import { dirname } from 'node:path';

// A staged file is written on the caller's thread. A block reaches the page cache in under a millisecond, and handing
// each step to another thread costs more than that. Both functions return the number of bytes written.

export function createFile(path: string, buffers: readonly Buffer[]): number {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  return writeAndClose(openSync(path, 'wx', 0o600), buffers);
}

/** It does not make the file again if its batch has been removed. */
export function appendAll(path: string, buffers: readonly Buffer[]): number {
  return buffers.length === 0 ? 0 : writeAndClose(openSync(path, constants.O_WRONLY | constants.O_APPEND), buffers);
}

/** On a full disk `writev` writes only some bytes and reports no error, so this throws. */
function writeAndClose(file: number, buffers: readonly Buffer[]): number {
  try {
    const written = writevSync(file, buffers);
    if (written === buffers.reduce((sum, { length }) => sum + length, 0)) return written;
    throw Object.assign(new Error('no space left on device'), { syscall: 'writev' });
  } finally {
    closeSync(file);
  }
}
