import fs from "node:fs";

export type Json = Record<string, any>;

export const SECOND = 1000;
export const HOUR = 3600 * SECOND;
/** For a watchdogd to say anything at all, and for one that has gone to come back. */
export const PATIENCE = 5 * SECOND;

/** It is slow to load, and many of the processes that load this file never use the SDK. */
export function nodeCrypto(): typeof import("node:crypto") {
  return require("node:crypto");
}

/** Nothing of ours may throw into the program. */
export function quietly<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch {
    return undefined;
  }
}

/** Waits for `promise`, but no longer than `ms`. It never rejects. */
export function within(promise: Promise<unknown>, ms: number): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms);
    const done = () => resolve(clearTimeout(timer));
    promise.then(done, done);
  });
}

/** Adds to a map, and drops its oldest entry if it then has more than `limit`. */
export function remember<K, V>(map: Map<K, V>, key: K, value: V, limit: number): void {
  map.set(key, value);
  if (map.size > limit) map.delete(map.keys().next().value as K);
}

export function replaceMethod(object: object, name: PropertyKey, value: Function): void {
  Object.defineProperty(object, name, { value, configurable: true, writable: true });
}

export function hasMethods(object: any, names: string[]): boolean {
  return names.every((name) => typeof object?.[name] === "function");
}

export function isPromise(value: any): value is PromiseLike<unknown> {
  return typeof value?.then === "function";
}

/** Returns a function to feed with bytes, which calls `hear` with each whole line. */
export function lineReader(hear: (line: string) => void): (bytes: Uint8Array | string) => void {
  const decoder = new TextDecoder();
  let rest = "";
  return (bytes) => {
    const text = typeof bytes === "string" ? bytes : decoder.decode(bytes, { stream: true });
    const lines = text.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    lines.forEach((line) => hear(line));
  };
}

/** An empty object for anything that is not JSON. */
export function parsed(text: string): Json {
  return quietly(() => JSON.parse(text)) ?? {};
}

export function inodeOf(path: string): number | undefined {
  return quietly(() => fs.statSync(path).ino);
}
