import { quoteText } from './session.ts';

export const PUBLICATION_COMMENT = 'Made by firn, which adds and removes its tables.';

const keyIndex = (table: string) => `
  FROM pg_index x WHERE indrelid = ${table}.oid AND indimmediate AND indisvalid
    AND CASE ${table}.relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END`;
const KEY_COLUMNS = '(x.indkey::int2[])[0:x.indnkeyatts - 1]';

// Attaching a table rewrites the catalog row of each of its columns. One made as a partition still has some that were
// written by the same command as those of its system columns.
const BORN = `EXISTS (
  SELECT FROM pg_attribute own, pg_attribute sys WHERE own.attrelid = i.inhrelid AND sys.attrelid = i.inhrelid
    AND own.attinhcount > 0 AND sys.attnum = -1 AND own.xmin = sys.xmin AND own.cmin = sys.cmin)`;

/** PostgreSQL 14 has no row filters, column lists or published schemas. These hide its catalogs behind ones that do. */
const CATALOGS_OF_14 = `
  pg_publication_rel AS (SELECT *, NULL::int2[] AS prattrs, NULL AS prqual FROM pg_catalog.pg_publication_rel),
  pg_publication_namespace(oid, pnpubid, pnnspid) AS (SELECT 0::oid, 0::oid, 0::oid WHERE false),`;

const membership = (table: string) => `(
  SELECT json_build_object('id', coalesce(s.oid, r.oid, pub.oid)::int8, 'listed', r.oid IS NOT NULL,
    'move', (SELECT min(d.xmin::text) FROM pg_depend d WHERE r.oid IS NULL AND s.oid IS NOT NULL
      AND classid = 'pg_class'::regclass AND objid = ${table}.oid AND refclassid = 'pg_namespace'::regclass),
    'columns', r.prattrs::int2[], 'filtered', r.prqual IS NOT NULL)
  FROM pub LEFT JOIN pg_publication_rel r ON prpubid = pub.oid AND prrelid = ${table}.oid
  LEFT JOIN pg_publication_namespace s ON pnpubid = pub.oid AND pnnspid = ${table}.relnamespace
  WHERE puballtables OR r.oid IS NOT NULL OR s.oid IS NOT NULL)`;

const INHERITANCE = `(
  SELECT json_build_object('path', path::int8[], 'isForeign', l.relkind = 'f', 'member', ${membership('l')},
    'columns', coalesce(array_agg(attname ORDER BY attnum) FILTER (WHERE NOT attisdropped), '{}'),
    'ownColumns', coalesce(array_agg(attname ORDER BY attnum) FILTER (WHERE attislocal OR attinhcount > 1), '{}'),
    'hasVirtualColumn', bool_or(attgenerated = 'v' AND NOT attisdropped),
    'owned', pg_has_role(l.relowner, 'USAGE'), 'schemaUsable', has_schema_privilege(l.relnamespace, 'USAGE'))
  FROM pg_attribute WHERE attrelid = l.oid AND attnum > 0)`;

// Spelling the expression would lock the table, so this reads its stored tree. Built-in functions have oids below 10000.
const GENERATION = `(
  SELECT json_build_object('digest', md5(adbin::text),
    'inputs', ARRAY(SELECT DISTINCT found[1]::int FROM regexp_matches(adbin::text, ':varattno ([0-9]+)', 'g') found ORDER BY 1),
    'isCertain', adbin::text !~ 'funcid [0-9]{5}|:varattno -' AND NOT c.relhassubclass)
  FROM pg_attrdef WHERE adrelid = c.oid AND adnum = attnum)`;

export const HYPERTABLES = `
  SELECT hypertable_schema AS schema, hypertable_name AS name, bool_or(is_compressed) AS "isCompressed"
  FROM timescaledb_information.chunks GROUP BY 1, 2`;

// One statement, so one snapshot; and no function that locks a table, so a migration never blocks it.
// `leaves` has a row for every table, and is joined only to indexed catalogs. The server misjudges the size of `tree`, and
// would join the two by comparing every pair of their rows.
export const catalogSql = (ids: Iterable<number>, publication: string, isOfAll: boolean, major: number) => `
  WITH RECURSIVE ${major < 15 ? CATALOGS_OF_14 : ''}
  tree(root, id, link, born, path) AS (
    SELECT oid, oid, '', true, '{}'::oid[] FROM pg_class WHERE oid = ANY('{${[...ids]}}'::oid[]) AND NOT relispartition
    UNION ALL
    SELECT root, i.inhrelid, link || i.xmin || '.', born AND ${BORN}, path || i.inhrelid
    FROM tree JOIN pg_inherits i ON i.inhparent = tree.id JOIN pg_class below ON below.oid = i.inhrelid
    WHERE NOT i.inhdetachpending AND below.relpersistence <> 't'),
  pub AS (SELECT oid || '@' || xmin AS version, * FROM pg_publication WHERE pubname = ${quoteText(publication)}),
  leaves AS (
    SELECT root, array_agg(l.oid) FILTER (WHERE relkind <> 'p' AND (l.oid = root OR relispartition)) AS ids, json_agg(json_build_object(
      'id', l.oid::int8, 'schema', nspname, 'name', relname, 'file', relfilenode::int8, 'link', link, 'born', born,
      'logged', relpersistence = 'p' AND relkind = 'r', 'full', relreplident = 'f',
      'inheritance', CASE WHEN l.oid <> root AND NOT relispartition THEN ${INHERITANCE} END,
      'identity', (SELECT ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = l.oid AND attnum = ANY(${KEY_COLUMNS}))
        ${keyIndex('l')} AND l.relreplident <> 'n')) ORDER BY l.oid, link) FILTER (WHERE relkind <> 'p') AS list
    FROM tree JOIN pg_class l ON l.oid = tree.id JOIN pg_namespace n ON n.oid = relnamespace
    GROUP BY root)
  SELECT pg_current_snapshot()::text AS snapshot, current_setting('server_version_num')::int AS version,
    current_user AS user, getdatabaseencoding() AS encoding,
    has_database_privilege(current_database(), 'CREATE') AND NOT pg_is_in_recovery() AS "mayCreatePublication",
    EXISTS (SELECT FROM pg_namespace WHERE nspname = 'timescaledb_information') AS "hasTimescale",
    (SELECT json_build_object('version', version, 'viaRoot', pubviaroot,
      'isManaged', obj_description(oid, 'pg_publication') IS NOT DISTINCT FROM ${quoteText(PUBLICATION_COMMENT)}
        AND pg_has_role(pubowner, 'USAGE') AND NOT pg_is_in_recovery(),
      'everyOperation', pubinsert AND pubupdate AND pubdelete AND pubtruncate,
      'generated', to_jsonb(pub) @> '{"pubgencols": "s"}',
      'listed', ARRAY(SELECT json_build_object('id', c.oid::int8, 'schema', nspname, 'name', relname)
        FROM pg_publication_rel JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace
        WHERE prpubid = pub.oid AND ${isOfAll} ORDER BY c.oid)) FROM pub) AS publication,
    (SELECT coalesce(json_agg(json_build_object(
      'id', c.oid::int8, 'schema', nspname, 'name', relname, 'partitioned', relkind = 'p', 'full', relreplident = 'f',
      'key', (SELECT ${KEY_COLUMNS} ${keyIndex('c')}),
      'primaryKey', coalesce((SELECT oid::int8 FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'), 0),
      'columns', ARRAY(SELECT json_build_object(
        'num', attnum, 'name', attname, 'type', atttypid::int8, 'modifier', atttypmod, 'dropped', attisdropped,
        'generated', attgenerated, 'generation', CASE WHEN attgenerated <> '' THEN ${GENERATION} END,
        'version', a.xmin::text::int8,
        'defaults', CASE WHEN relkind <> 'p' AND NOT a.atthasmissing THEN '{}'
          ELSE ARRAY(SELECT DISTINCT array_to_string(m.attmissingval, '') FROM pg_attribute m
            WHERE m.attrelid = ANY(leaves.ids) AND m.attname = a.attname AND m.atthasmissing AND NOT m.attisdropped) END,
        'readable', has_column_privilege(c.oid, attnum, 'SELECT'))
        FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
      'leaves', coalesce(leaves.list, '[]'),
      'member', ${membership('c')},
      'owned', pg_has_role(relowner, 'USAGE'), 'schemaUsable', has_schema_privilege(n.oid, 'USAGE'),
      'rowSecurity', row_security_active(c.oid)) ORDER BY c.oid), '[]')
      FROM leaves JOIN pg_class c ON c.oid = leaves.root JOIN pg_namespace n ON n.oid = relnamespace) AS tables`;
