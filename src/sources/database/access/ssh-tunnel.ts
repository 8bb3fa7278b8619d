import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { connect, createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import ssh2, { type Client, type ServerHostKeyAlgorithm } from 'ssh2';
import { FirnError, messageOf } from '../../../core/error.ts';
import type { SshSettings } from '../../../core/login.ts';
import { decodeCredential } from '../../../core/text.ts';
import { trustedKeys } from './known-hosts.ts';

const READY_MS = 20_000;
const KEEPALIVE_MS = 15_000;
/** What an SSH server answers when its configuration forbids the forwarding. */
const PROHIBITED = 1;

/** Connects to `host` and `port` from the SSH server. Each connection has an SSH session of its own, which ends with it. */
export async function openTunnel(ssh: SshSettings, host: string, port: number): Promise<Socket> {
  const client = await logIn(ssh);
  try {
    const channel = await promisify(client.forwardOut.bind(client))('127.0.0.1', 0, host, port);
    const [ours, theirs] = await socketPair();
    ours.pipe(channel).pipe(ours);
    for (const end of [ours, channel]) end.on('error', () => client.destroy());
    ours.on('close', () => client.end());
    client.on('close', () => ours.destroySoon());
    return theirs;
  } catch (error) {
    client.end();
    const code = (error as { reason?: number }).reason === PROHIBITED ? 'SSH_REFUSED' : 'SSH_UNREACHABLE';
    throw new FirnError(code, `${ssh.host} cannot connect to ${host}:${port}: ${messageOf(error)}`);
  }
}

async function logIn({ host, port, user, keyFile, passphrase, knownHosts }: SshSettings): Promise<Client> {
  const trusted = trustedKeys(await read(knownHosts), host, port);
  const privateKey = await read(keyFile);
  let stranger: Buffer | undefined;
  const client = new ssh2.Client().on('error', () => {});
  const ready = once(client, 'ready');
  try {
    client.connect({
      host,
      port,
      username: user,
      privateKey,
      passphrase: passphrase(),
      readyTimeout: READY_MS,
      keepaliveInterval: KEEPALIVE_MS,
      // A server has keys of several types, and must show one of a type that the file has.
      algorithms: trusted.length > 0 ? { serverHostKey: trusted.flatMap(({ type }) => algorithmsOf(type)) } : {},
      hostVerifier(key: Buffer) {
        if (!trusted.some((each) => each.key === key.toString('base64'))) stranger = key;
        return !stranger;
      },
    });
  } catch (error) {
    throw new FirnError('SSH_REFUSED', `SSH: ${messageOf(error)}`, { place: keyFile });
  }
  await ready.catch((error: Error & { level?: string }) => {
    client.destroy();
    if (stranger) throw unknownHostKey(stranger, host, knownHosts);
    const code = error.level === 'client-authentication' ? 'SSH_REFUSED' : 'SSH_UNREACHABLE';
    throw new FirnError(code, `SSH: ${error.message}`, { place: `${user}@${host}:${port}` });
  });
  return client.setNoDelay(true);
}

const algorithmsOf = (keyType: string) =>
  (keyType === 'ssh-rsa' ? ['rsa-sha2-512', 'rsa-sha2-256'] : [keyType]) as ServerHostKeyAlgorithm[];

function unknownHostKey(key: Buffer, host: string, knownHosts: string): FirnError {
  const fingerprint = createHash('sha256').update(key).digest('base64').replace(/=+$/, '');
  const message = `${host} showed the key SHA256:${fingerprint}, which the file does not have for it`;
  return new FirnError('SSH_HOST_KEY', message, { place: knownHosts });
}

function read(path: string): Promise<string> {
  return readFile(path)
    .then(decodeCredential)
    .catch((error) => {
      const details = { place: path, fix: 'Correct the file, its path or its permissions.' };
      throw new FirnError('SSH_REFUSED', `SSH: the file cannot be used: ${messageOf(error)}`, details);
    });
}

/**
 * The drivers need a real socket, which an SSH channel is not. A local port would be open to every user of the machine,
 * so the two ends meet in a private folder.
 */
async function socketPair(): Promise<[Socket, Socket]> {
  const folder = await mkdtemp(join(tmpdir(), 'firn-ssh-'));
  const server = createServer();
  try {
    await once(server.listen(join(folder, 's')), 'listening');
    const theirs = connect(join(folder, 's'));
    const [[ours]] = await Promise.all([once(server, 'connection'), once(theirs, 'connect')]);
    return [ours, theirs];
  } finally {
    server.close();
    await rm(folder, { recursive: true, force: true });
  }
}
