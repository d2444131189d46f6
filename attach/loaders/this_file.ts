// Telling this file from others: in NODE_OPTIONS, and in a stack.

import fs from "node:fs";
import { quietly } from "../util";

const SDK_FILE = /@cursor[\\/]sdk[\\/]dist[\\/]/;

/** In a bundle it has no file of its own, and in an ES module not even that name. */
const THIS_FILE = typeof __filename === "string" ? __filename : "\0";

/** For NODE_OPTIONS and BUN_OPTIONS. */
export function withoutThisFile(nodeOptions: string): string {
  const required = /(?:^|\s+)(?:--require|--preload|-r)[=\s]+("(?:\\.|[^"\\])*"|\S+)/g;
  const quotedForBun = /(?:^|\s+)"--preload=([^"]*)"/g;
  return nodeOptions
    .replace(quotedForBun, (flag, file: string) => (isThisFile(file) ? "" : flag))
    .replace(required, (flag, file: string) => {
      const named = file.startsWith('"') ? file.slice(1, -1).replace(/\\(.)/g, "$1") : file;
      return isThisFile(named) ? "" : flag;
    })
    .trim();
}

function isThisFile(file: string): boolean {
  return quietly(() => fs.realpathSync(file)) === THIS_FILE;
}

/** Whether our caller is the SDK itself, and not a callback of the program that the SDK has called. */
export function isCalledBySdk(): boolean {
  const isOthers = (file: string) => file && file !== THIS_FILE && !file.startsWith("node:");
  return SDK_FILE.test(quietly(filesOnStack)?.find(isOthers) ?? "");
}

/** A stack as text has line numbers, for which the engine would keep a megabyte about the SDK. */
function filesOnStack(): string[] {
  const { stackTraceLimit, prepareStackTrace } = Error;
  // Our own frames and Node's can fill the ten that a stack has by default.
  Error.stackTraceLimit = 20;
  Error.prepareStackTrace = (_, sites) => sites.map((site) => site.getFileName() ?? "");
  try {
    return new Error().stack as unknown as string[];
  } finally {
    Object.assign(Error, { stackTraceLimit, prepareStackTrace });
  }
}
