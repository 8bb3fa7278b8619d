import type { FileHandle } from 'node:fs/promises';

export const lengthOf = (buffers: readonly Buffer[]): number => buffers.reduce((sum, { length }) => sum + length, 0);

/**
 * Returns the number of bytes written. On a full disk `writev` writes only some and reports no error, so this throws.
 */
export async function writeAll(file: FileHandle, buffers: Buffer[]): Promise<number> {
  const { bytesWritten } = await file.writev(buffers);
  if (bytesWritten === lengthOf(buffers)) return bytesWritten;
  throw Object.assign(new Error('no space left on device'), { syscall: 'writev' });
}
