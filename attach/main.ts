// The attach file's entry. `scripts/build-attach` makes watchdogd/attach.cjs from it.

import { isNodeAtLeast, watchForSdk } from "./loaders/node";
import { withoutThisFile } from "./loaders/this_file";
import { attach, HOOK } from "./sdk/attach";
import { quietly } from "./util";

function start(): void {
  // A bridge that watchdogd itself has started.
  if (process.env._WATCHDOGD_WORKER) {
    process.env.NODE_OPTIONS = withoutThisFile(process.env.NODE_OPTIONS ?? "");
    return;
  }
  // The SDK does not run on an older Node.
  if (!isNodeAtLeast(22, 13) || Reflect.has(globalThis, HOOK)) return;
  Object.defineProperty(globalThis, HOOK, { value: attach });
  watchForSdk(attach);
}

quietly(start);

export { attach };
