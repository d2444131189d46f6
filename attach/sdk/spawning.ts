// Hearing of the processes that the SDK starts, and telling them apart.

import { ChildProcess } from "node:child_process";
import { isCalledBySdk } from "../loaders/this_file";
import { quietly, replaceMethod } from "../util";

export interface SpawnOptions {
  args?: string[];
  /** Node has the variables in the first of these, and Bun in the second. */
  envPairs?: string[];
  env?: Record<string, string | undefined>;
  stdio?: unknown;
}

interface Listener {
  before?(options: SpawnOptions): void;
  after?(child: ChildProcess, options: SpawnOptions): void;
}

const listeners: Listener[] = [];

export function aroundSpawn(listener: Listener): void {
  if (listeners.push(listener) > 1) return;
  const real = Reflect.get(ChildProcess.prototype, "spawn");
  function spawn(this: ChildProcess, options: SpawnOptions) {
    for (const each of listeners) quietly(() => each.before?.(options));
    const result = real.call(this, options);
    for (const each of listeners) quietly(() => each.after?.(this, options));
    return result;
  }
  replaceMethod(ChildProcess.prototype, "spawn", spawn);
}

/** If this process has the variable too, every child does, and only its `shape` can tell. */
function isMarked(options: SpawnOptions, variable: string, shape: boolean): boolean {
  const hasVariable =
    options.envPairs?.some((pair) => pair.startsWith(`${variable}=`)) ??
    Boolean(options.env?.[variable]);
  return hasVariable && (!process.env[variable] || (shape && isCalledBySdk()));
}

/** Its shell has two more descriptors, for the shell's state. */
export function isAgentsCommand(options: SpawnOptions): boolean {
  return isMarked(
    options,
    "CURSOR_AGENT",
    Array.isArray(options.stdio) && options.stdio.length > 4,
  );
}

export function isHook(options: SpawnOptions): boolean {
  return isMarked(options, "CURSOR_PROJECT_DIR", options.args?.[1] === "-lc");
}
