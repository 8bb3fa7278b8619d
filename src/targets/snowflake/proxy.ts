import type { AxiosRequestConfig } from 'axios';
import { HttpsProxyAgent } from 'https-proxy-agent';
import type { HttpProxy } from './settings.ts';

/** With no proxy in the connection URL, HTTPS_PROXY and NO_PROXY decide, as they do for the driver. */
export function route({ protocol, hostname }: URL, proxy: HttpProxy | undefined): AxiosRequestConfig {
  if (!proxy) return protocol === 'https:' ? {} : { proxy: false };
  const matches = (pattern: string) =>
    new RegExp(`^${pattern.replace(/[^\w*]/g, '\\$&').replaceAll('*', '.*')}$`, 'i').test(hostname);
  if (proxy.except?.split('|').some(matches)) return { proxy: false };
  const url = Object.assign(new URL(`${proxy.protocol}://${proxy.host}:${proxy.port}`), {
    username: encodeURIComponent(proxy.user ?? ''),
    password: encodeURIComponent(proxy.password ?? ''),
  });
  const agent = new HttpsProxyAgent(url);
  return { proxy: false, httpAgent: agent, httpsAgent: agent };
}
