// A Python program's runs are in the SDK's bridge, which is then the process that we are in.

import { AsyncLocalStorage } from "node:async_hooks";
import { subscribe } from "node:diagnostics_channel";
import type { Server, ServerResponse } from "node:http";
import { ancestor } from "../system";
import { type Json, quietly } from "../util";

export const IS_BRIDGE = /[\\/]cursor-sdk-bridge(\.js)?$/.test(process.argv[1] ?? "");

/** The program that started this bridge. It is looked for at once, before it can have died. */
export const PYTHON = IS_BRIDGE ? ancestor(/\/cursor-sdk-bridge\0/) : undefined;

let server: Server | undefined;

/** Calls `hear` when the Python program closes its client, which it also does as it exits. */
export function onClientClosed(hear: () => void): void {
  subscribe("http.server.response.finish", (message) => {
    const { request, response, server: own } = message as Json;
    if (!request.url?.startsWith("/sdk.v1.")) return;
    server = own;
    if (request.url.endsWith("/Shutdown") && response.statusCode === 200) quietly(hear);
  });
}

/** A bridge that is ended by a signal closes its agents, although its program never gave them up. */
export function isBridgeShuttingDown(): boolean {
  return server?.listening === false;
}

const answering = new AsyncLocalStorage<ServerResponse>();

export function watchCallers(): void {
  subscribe("http.server.request.start", (message) =>
    answering.enterWith((message as Json).response),
  );
}

/** Calls `hear` if the Python program stops waiting for the call that is being answered. */
export function onCallerGone(hear: () => void): void {
  const response = answering.getStore();
  if (response?.destroyed) queueMicrotask(hear);
  else response?.once("close", hear);
}
