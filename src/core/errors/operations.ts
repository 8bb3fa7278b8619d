import type { ErrorEntries } from './entry.ts';

export const OPERATIONS_ERRORS = {
  SSH_UNREACHABLE: {
    exit: 1,
    cause: 'The SSH server cannot be reached, or cannot reach the database.',
    fix: "Check firn.ssh.host, and that the URL gives the database's address as the SSH server sees it.",
  },
  SSH_REFUSED: {
    exit: 2,
    cause:
      'The SSH key or the file of known hosts cannot be read, or the SSH server refuses the login or the forwarding.',
    fix: "Check firn.ssh.user and firn.ssh.keyFile, and the server's AllowTcpForwarding and PermitOpen.",
  },
  SSH_HOST_KEY: {
    exit: 2,
    cause: 'The SSH server showed a key that firn.ssh.knownHosts does not have for it.',
    fix: "Compare the fingerprint with the one that the server's administrator gives you. If they agree, add the output of ssh-keyscan to the file.",
  },
  SOURCE_TOKEN: {
    exit: 1,
    cause: "The cloud's SDK could not make a token for firn.source.auth.",
    fix: "Give firn's process an identity that the SDK finds by default, with the right to log in to the database.",
  },
  ALREADY_RUNNING: {
    exit: 2,
    cause: 'A healthy firn on this host is running the pipeline, and a second one would take it over.',
    fix: 'Stop it first, or add --force. To have it apply what the source holds now, run firn run --once.',
  },
  HTTP_UNAVAILABLE: {
    exit: 2,
    cause: 'firn cannot listen at firn.http.host and firn.http.port.',
    fix: 'Give each pipeline a free port of its own, on an address of this machine.',
  },
  NOT_RUNNING: {
    exit: 3,
    cause: 'firn status --check found no daemon for this pipeline, or one that has not reached the target yet.',
    fix: "Start firn run, or read its log. Run firn status on the daemon's machine, as its user.",
  },
  TABLES_BLOCKED: {
    exit: 3,
    cause:
      'firn run --once or firn status --check found a table that cannot be replicated. The others are not held up.',
    fix: 'firn status shows the reason and the fix for each table.',
  },
  TABLES_DRIFTED: {
    exit: 3,
    cause: 'firn status --check found a table in which a background comparison has seen differences.',
    fix: 'Run firn verify --repair on the tables that firn status names.',
  },
  SECRET_KEY_UNUSABLE: {
    exit: 2,
    cause: 'The key file of the secret store is absent, unreadable or too short.',
    fix: 'Run firn as the user that ran firn secret set, or name the key in firn.secrets.keyFile.',
  },
  SECRET_STORE_UNREADABLE: {
    exit: 2,
    cause: 'The secret store cannot be read, has been altered, or was written under another key.',
    fix: 'Restore the store and its key file, or remove the store and run firn secret set for each entry.',
  },
  SECRET_STORE_NEWER: {
    exit: 2,
    cause: 'A later release of firn wrote the secret store, in a format that this one cannot read.',
    fix: 'Run the later release.',
  },
  SECRET_STORE_NOT_WRITTEN: {
    exit: 2,
    cause: 'The secret store could not be replaced. It is as it was.',
    fix: 'Run firn secret as a user who may write to the folder of the store.',
  },
  SECRET_NOT_FOUND: {
    exit: 2,
    cause: 'The secret store has no entry of that alias in that domain.',
    fix: 'See firn secret list, or add the entry with firn secret set.',
  },
} as const satisfies ErrorEntries;
