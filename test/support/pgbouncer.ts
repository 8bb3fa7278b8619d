import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { installed } from './debian.ts';
import { eventually } from './firn.ts';
import { Folder } from './folder.ts';
import { freePort, OWNER, type PostgresServer, Sql } from './postgres.ts';

/** A real PgBouncer in transaction mode. It has one connection to each database, so all its clients share that one. */
export async function startPgBouncer(server: PostgresServer) {
  const program = installed('pgbouncer');
  const [folder, port] = [new Folder(), await freePort()];
  const settings = [
    '[databases]',
    `* = host=127.0.0.1 port=${server.port} user=postgres`,
    '[pgbouncer]',
    'listen_addr = 127.0.0.1',
    `listen_port = ${port}`,
    'unix_socket_dir =',
    'auth_type = any',
    'pool_mode = transaction',
    'default_pool_size = 1',
    // An older PgBouncer then takes a replication connection for an ordinary one, and shares it too.
    'ignore_startup_parameters = replication',
  ];
  const file = folder.write('pgbouncer.ini', `${settings.join('\n')}\n`);
  chmodSync(folder.root, 0o755);
  chmodSync(file, 0o644);
  const child = spawn(program, [file], { ...OWNER, stdio: 'ignore' });
  const exited = once(child, 'exit');
  const url = (database: string) => `postgres://postgres@127.0.0.1:${port}/${database}`;
  await eventually(async () => (await Sql.open(url('postgres')))[Symbol.asyncDispose](), 30_000);
  return {
    url,
    async [Symbol.asyncDispose]() {
      child.kill('SIGQUIT');
      await exited;
      folder[Symbol.dispose]();
    },
  };
}
