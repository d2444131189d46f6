// Hearing of the processes that the SDK starts, and telling them apart.

import { ChildProcess } from "node:child_process";
import { quietly, replaceMethod } from "../util";

export interface SpawnOptions {
  args?: string[];
  envPairs?: string[];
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

/** A variable that this process has too says nothing of its child. */
function addsVariable(options: SpawnOptions, name: string): boolean {
  return !process.env[name] && Boolean(options.envPairs?.some((p) => p.startsWith(`${name}=`)));
}

export function isAgentsCommand(options: SpawnOptions): boolean {
  return addsVariable(options, "CURSOR_AGENT");
}

export function isHook(options: SpawnOptions): boolean {
  return addsVariable(options, "CURSOR_PROJECT_DIR");
}
