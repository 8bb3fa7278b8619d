import { createHmac } from 'node:crypto';

export interface HostKey {
  /** Such as `ssh-ed25519`. */
  readonly type: string;
  /** Base64. */
  readonly key: string;
}

/** The keys that an OpenSSH `known_hosts` file trusts for a server. The SSH library leaves this file to its caller. */
export function trustedKeys(file: string, host: string, port: number): HostKey[] {
  const name = (port === 22 ? host : `[${host}]:${port}`).toLowerCase();
  const lines = file.split('\n').map((line) => line.trim().split(/\s+/));
  const revoked = new Set(lines.filter(([marker]) => marker === '@revoked').map(([, , , key]) => key));
  return lines
    .filter(([hosts = '']) => !/^[@#]/.test(hosts) && names(hosts, name))
    .flatMap(([, type, key]) => (type && key && !revoked.has(key) ? [{ type, key }] : []));
}

/** `hosts` is one hashed name, or a list of patterns of which a negated one overrules the rest. */
function names(hosts: string, name: string): boolean {
  if (hosts.startsWith('|1|')) {
    const [, , salt = '', hash] = hosts.split('|');
    return createHmac('sha1', Buffer.from(salt, 'base64')).update(name).digest('base64') === hash;
  }
  const matching = hosts.split(',').filter((pattern) => matches(pattern.replace(/^!/, ''), name));
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith('!'));
}

function matches(pattern: string, name: string): boolean {
  const escaped = pattern.replace(/[^\w*?]/g, '\\$&');
  return new RegExp(`^${escaped.replaceAll('*', '.*').replaceAll('?', '.')}$`, 'i').test(name);
}
