// The attach file's entry. `scripts/build-attach` makes watchdogd/attach.cjs from it.

import { watchForSdkInBun } from "./loaders/bun";
import { isNodeAtLeast, watchForSdk } from "./loaders/node";
import { runtime } from "./loaders/runtime";
import { withoutThisFile } from "./loaders/this_file";
import { attach as attachSdk, HOOK } from "./sdk/attach";
import type { Sdk } from "./sdk/types";
import { quietly } from "./util";

function start(): void {
  // A bridge that watchdogd itself has started.
  if (process.env._WATCHDOGD_WORKER) {
    process.env.NODE_OPTIONS = withoutThisFile(process.env.NODE_OPTIONS ?? "");
    return;
  }
  // The SDK does not run on an older Node.
  if (runtime() === "unknown" || !isNodeAtLeast(22, 13) || Reflect.has(globalThis, HOOK)) return;
  Object.defineProperty(globalThis, HOOK, { value: attachSdk });
  if (runtime() === "bun") watchForSdkInBun();
  else watchForSdk(attachSdk);
}

quietly(start);

/** For a program that bundles the SDK. A copy of this file that was loaded first does the work. */
export function attach(sdk: Sdk): Sdk {
  return Reflect.get(globalThis, HOOK)?.(sdk) ?? sdk;
}
