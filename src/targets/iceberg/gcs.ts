import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import axios, { type AxiosRequestConfig } from 'axios';
import type { CatalogProperties } from './settings.ts';
import type { Store } from './storage.ts';

/** Through the JSON API, with the token that the catalog has handed out. Google's SDK wants to find its own. */
export function gcsStore(properties: CatalogProperties): Store {
  const { 'gcs.oauth2.token': token, 'gcs.service.host': baseURL = 'https://storage.googleapis.com' } = properties;

  async function send(uri: string, request: (bucket: string, key: string) => AxiosRequestConfig, signal: AbortSignal) {
    if (!token) throw Object.assign(new Error('the catalog gave no credentials for it'), { status: 401 });
    const [, , bucket = '', ...key] = uri.split('/');
    const config = request(`storage/v1/b/${bucket}/o`, encodeURIComponent(key.join('/')));
    const { data } = await axios.request<Readable>({
      ...{ ...config, baseURL, signal, proxy: false, maxRedirects: 0 },
      headers: { ...config.headers, Authorization: `Bearer ${token}` },
    });
    return data;
  }

  return {
    get: (uri, signal) =>
      send(uri, (objects, key) => ({ url: `${objects}/${key}?alt=media`, responseType: 'stream' }), signal),
    async put(uri, content, signal) {
      const length = typeof content === 'string' ? (await stat(content)).size : content.length;
      const headers = { 'Content-Type': 'application/octet-stream', 'Content-Length': length };
      const stream = typeof content === 'string' ? createReadStream(content) : undefined;
      const url = (objects: string, key: string) => `upload/${objects}?uploadType=media&name=${key}`;
      const request = { method: 'POST', headers, data: stream ?? content };
      await send(uri, (objects, key) => ({ ...request, url: url(objects, key) }), signal).finally(() =>
        stream?.destroy(),
      );
    },
    remove: (uri, signal) => send(uri, (objects, key) => ({ method: 'DELETE', url: `${objects}/${key}` }), signal),
    statusOf: (error) => (error as { status?: number }).status ?? 0,
  };
}
