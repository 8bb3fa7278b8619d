import { createRequire } from 'node:module';
import type Snowflake from 'snowflake-sdk';
import type { Log } from '../../core/log.ts';

export type Driver = typeof Snowflake;

interface HttpClient {
  readonly interceptors: { readonly request: { use(change: (request: object) => object): void } };
}

/** Enough for a cut connection. Snowflake knows a repeated request by its id, and does not run it twice. */
const RESENDS = { maxRetries: 2, sleepBase: 1, sleepCap: 2, includeRetryReason: true };

let loading: Promise<Driver> | undefined;

/** The driver's settings hold for the whole process, so the first caller's log takes its messages. */
export function loadDriver(log: Log): Promise<Driver> {
  loading ??= load(log);
  return loading;
}

async function load(log: Log): Promise<Driver> {
  // These must precede the import, which would otherwise probe cloud metadata addresses with ambient credentials.
  process.env.SNOWFLAKE_DISABLE_PLATFORM_DETECTION = 'true';
  process.env.SNOWFLAKE_DISABLE_MINICORE = 'true';
  process.env.SF_TELEMETRY_DISABLE_CONNECTION_SHAPE = 'true';
  // Its S3 client would warn of the Node versions that its later releases will drop.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
  const { default: driver } = await import('snowflake-sdk');
  const write = (message: string) => log.debug({ from: 'snowflake-sdk' }, message);
  driver.configure({
    // Its own logger writes to standard output and to ./snowflake.log, and below WARN it prints whole requests.
    logLevel: 'WARN',
    customLogger: { error: write, warn: write, info: write, debug: write, trace: write },
    disableOCSPChecks: true,
    // The default evaluates as JavaScript any VARIANT that is not JSON.
    jsonColumnVariantParser: (text: string) => text,
  });
  limitResends();
  return driver;
}

/**
 * The driver resends a failed request 1,000 times, for hours, and has no option to say otherwise. That would hide an
 * outage from firn's own retries, and keep sending a statement that firn has given up.
 */
function limitResends(): void {
  const http: HttpClient = createRequire(import.meta.url)('snowflake-sdk/dist/lib/http/axios_instance.js').default;
  http.interceptors.request.use((request) => Object.assign(request, { snowflakeRetryConfig: RESENDS }));
}
