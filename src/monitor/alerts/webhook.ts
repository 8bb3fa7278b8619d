import axios from 'axios';
import type { AlertMessage } from './alert.ts';

const TIMEOUT_MS = 10_000;

/** Throws unless the hook accepts the message. No error quotes the URL or the answer, since the URL is a credential. */
export async function post(url: string, message: AlertMessage, signal: AbortSignal): Promise<void> {
  const answer = await axios
    .post(url, message, {
      // HTTPS_PROXY and NO_PROXY decide for an https URL, as they do for Snowflake.
      proxy: new URL(url).protocol === 'https:' ? undefined : false,
      // Following a redirect would turn the POST into a GET, which succeeds and delivers nothing.
      maxRedirects: 0,
      validateStatus: null,
      timeout: TIMEOUT_MS,
      signal,
    })
    .catch(({ code }: { code?: string }) => {
      throw new Error(`it could not be reached (${code})`);
    });
  if (answer.status >= 300) throw new Error(`it answered ${answer.status}`);
}
