import { parsed } from '../../config/values.ts';

/** The name of an account's object as Snowflake stores it: in upper case, unless it is written in double quotes. */
export const objectName = parsed(
  'a Snowflake name, in double quotes if it has other characters than A-Z, 0-9, _ and $',
  (given) => {
    if (/^"([^"]|"")+"$/.test(given)) return given.slice(1, -1).replaceAll('""', '"');
    return /^[A-Za-z_][\w$]*$/.test(given) ? given.toUpperCase() : undefined;
  },
);
