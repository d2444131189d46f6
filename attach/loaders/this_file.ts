// Telling this file from others: in NODE_OPTIONS, and in a stack.

import fs from "node:fs";
import { quietly } from "../util";

const SDK_FILE = /@cursor[\\/]sdk[\\/]dist[\\/]/;

export function withoutThisFile(nodeOptions: string): string {
  const required = /(?:^|\s+)(?:--require|-r)[=\s]+("(?:\\.|[^"\\])*"|\S+)/g;
  return nodeOptions
    .replace(required, (flag, file: string) => {
      const named = file.startsWith('"') ? file.slice(1, -1).replace(/\\(.)/g, "$1") : file;
      return quietly(() => fs.realpathSync(named)) === __filename ? "" : flag;
    })
    .trim();
}

/** Whether our caller is the SDK itself, and not a callback of the program that the SDK has called. */
export function isCalledBySdk(): boolean {
  // Our own frames and Node's can fill the ten that a stack has by default.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 20;
  const frames = String(new Error().stack).split("\n").slice(1);
  Error.stackTraceLimit = stackTraceLimit;
  const caller = frames.find((frame) => !frame.includes(__filename) && !/[ (]node:/.test(frame));
  return SDK_FILE.test(caller ?? "");
}
