import { RecordFault } from '../../formats/fault.ts';
import type { Convert } from '../../formats/row.ts';

/**
 * Refuses a string that may have been cut at `limit`. A Data Stream does not mark such a value, and Oracle does not say
 * whether it counts bytes or characters, or how it spells binary, so each reading is tried.
 */
export function rejectTruncatedLobs(limit: number, column: string): Convert {
  const isCut = (text: string): boolean => {
    const bytes = Buffer.byteLength(text);
    if (bytes === limit || text.length === limit) return true;
    if (bytes > text.length) {
      // A cut by bytes may step back to the start of a character.
      if (bytes < limit) return bytes > limit - 4;
      return text.length > limit && text.length <= 2 * limit && [...text].length === limit;
    }
    if (bytes === 2 * limit && !/[^\da-f]/i.test(text)) return true;
    const asBase64 = bytes === 4 * Math.ceil(limit / 3) && !/[^\w+/=-]/.test(text);
    return asBase64 && Buffer.byteLength(text, 'base64') === limit;
  };
  return (json, token) => {
    const text = json.text(token);
    if (json.isString(token) && isCut(text)) {
      const message = `A value of ${column} is as long as the stream's maxLobSize of ${limit}, so it may have been cut`;
      const fix =
        "Raise the stream's maxLobSize and firn.datastream.maxLobSize above the largest value, or exclude the column.";
      throw new RecordFault(message, undefined, fix);
    }
    return text;
  };
}
