// The SDK shares one request for its list of models, or for a token, among all that wait for it. So
// a call that hangs there can be tried again only once that request has been aborted.

import { AsyncLocalStorage } from "node:async_hooks";

const SHARED = /\/(v1\/models|auth\/exchange_user_api_key)$/;
const abortedBy = new AsyncLocalStorage<AbortSignal>();

/** Those of these requests that `call` begins are aborted by `signal`. */
export function withAbortableRequests<T>(signal: AbortSignal, call: () => T): T {
  return abortedBy.run(signal, call);
}

export function makeSharedRequestsAbortable(): void {
  if (typeof fetch !== "function") return;
  globalThis.fetch = new Proxy(fetch, {
    apply(real, self, given) {
      const [[url, options], ours] = [given, abortedBy.getStore()];
      if (!ours || ours.aborted || !SHARED.test(String(url)))
        return Reflect.apply(real, self, given);
      const signal = options?.signal ? AbortSignal.any([ours, options.signal]) : ours;
      return Reflect.apply(real, self, [url, { ...options, signal }]);
    },
  });
}
