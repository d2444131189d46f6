// Getting hold of the SDK as Node loads it, by `require` or by `import`.

import Module from "node:module";
import type { Sdk } from "../sdk/types";
import { replaceMethod } from "../util";
import { withHandOver } from "./hand_over";

/** `entry` is the path or the URL of the SDK's main file. */
type Attach = (sdk: Sdk, entry: string) => void;

export function isNodeAtLeast(major: number, minor: number): boolean {
  const [ownMajor, ownMinor] = process.versions.node.split(".").map(Number);
  return ownMajor > major || (ownMajor === major && ownMinor >= minor);
}

export function watchForSdk(attach: Attach): void {
  watchRequire(attach);
  watchImport();
}

function watchRequire(attach: Attach): void {
  const compile = Reflect.get(Module.prototype, "_compile");
  function compileAndAttach(this: { exports: Sdk }, ...given: any[]) {
    const result = compile.apply(this, given);
    const file = given[1];
    if (/@cursor[\\/]sdk[\\/]dist[\\/]cjs[\\/]index\.js$/.test(file)) attach(this.exports, file);
    return result;
  }
  replaceMethod(Module.prototype, "_compile", compileAndAttach);
}

function watchImport(): void {
  // Before these versions, the quicker kind of hook breaks tsx and other users of the older kind.
  if (isNodeAtLeast(25, 2) || (isNodeAtLeast(24, 12) && !isNodeAtLeast(25, 0))) {
    Module.registerHooks({ load: (url, context, next) => withHandOver(url, next(url, context)) });
  } else if (!isThreadOfHooks()) {
    const hooks = `const withHandOver = ${withHandOver};
      export const load = async (url, context, next) => withHandOver(url, await next(url, context));`;
    Module.register(`data:text/javascript,${encodeURIComponent(hooks)}`);
  }
}

/** Node runs the older kind of hook in a thread of its own, which loads this file too. */
function isThreadOfHooks(): boolean {
  const { isMainThread, parentPort } = require("node:worker_threads");
  return !isMainThread && !parentPort;
}
