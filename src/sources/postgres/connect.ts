import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import pg from 'pg';
import type { SourceAccess } from '../../core/login.ts';
import { tokenFor } from '../database/access/tokens.ts';
import type { Route } from './address.ts';
import { postgresError } from './errors.ts';

/** The driver's client for one route, not yet logged in. */
export async function clientFor(route: Route, access: SourceAccess, kind: 'sql' | 'replication'): Promise<pg.Client> {
  const { host, port, user = '', channelBinding } = route;
  const password = (await tokenFor(access.auth, { host, port, user })) ?? route.password;
  const socket = await ownSocket(route, access);
  const client = new pg.Client({
    ...route,
    password,
    keepAlive: true,
    keepAliveInitialDelayMillis: 30_000,
    enableChannelBinding: channelBinding !== 'disable',
    ...(socket && { stream: () => alreadyConnected(socket) }),
    ...(kind === 'replication' ? { replication: 'database' } : {}),
  });
  if (channelBinding === 'require') requireChannelBinding(client, Boolean(route.ssl));
  return client;
}

/** Undefined where the driver can connect by itself. */
async function ownSocket({ host, port, address }: Route, { ssh }: SourceAccess): Promise<Socket | undefined> {
  if (ssh) return (await import('../database/access/ssh-tunnel.ts')).openTunnel(ssh, address ?? host, port);
  if (!address) return undefined;
  const socket = connect(port, address);
  await once(socket, 'connect');
  return socket;
}

/** The driver connects whatever socket it is given, and then checks TLS against the host's name. */
function alreadyConnected(socket: Socket): Socket {
  socket.connect = () => {
    process.nextTick(() => socket.emit('connect'));
    return socket;
  };
  return socket;
}

/** The driver can only prefer it. So the connection is cut before the driver answers any other kind of request. */
function requireChannelBinding({ connection }: pg.Client, hasTls: boolean): void {
  let isBound = false;
  const refuseUnlessBound = () => {
    if (isBound) return;
    const error = postgresError('POSTGRES_TLS', 'channel_binding is require, and the server does not offer it');
    connection.emit('error', error);
    connection.stream.destroy();
  };
  connection.prependListener('authenticationSASL', ({ mechanisms }: { mechanisms: string[] }) => {
    if (!(hasTls && mechanisms.includes('SCRAM-SHA-256-PLUS'))) refuseUnlessBound();
  });
  // The driver checks the server's proof in this message.
  connection.prependListener('authenticationSASLFinal', () => {
    isBound = true;
  });
  for (const request of ['authenticationCleartextPassword', 'authenticationMD5Password', 'authenticationOk'])
    connection.prependListener(request, refuseUnlessBound);
}

/** Throws unless the server is of the kind that `target_session_attrs` asks for. In a failover that may pass. */
export function requireServerKind(
  wanted: string,
  { standby, readOnly }: { standby: boolean; readOnly: boolean },
): void {
  const fits: Record<string, boolean> = { primary: !standby, standby, 'read-write': !readOnly, 'read-only': readOnly };
  if (fits[wanted] === false)
    throw postgresError('POSTGRES_UNREACHABLE', `the server is not ${wanted}, as target_session_attrs asks`);
}
