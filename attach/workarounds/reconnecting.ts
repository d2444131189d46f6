// Before 1.5 the SDK does not say when it is reconnecting, so we watch its streams to the service.

import { subscribe } from "node:diagnostics_channel";
import type { EventEmitter } from "node:events";
import { Connection } from "../in_flight/connection";
import { currentInFlight } from "../in_flight/in_flight";
import { type Json, quietly } from "../util";

const TURN = /\.AgentService\/Run(SSE)?$/;

export function watchStreams(): void {
  if (Connection.areWatched) return;
  Connection.areWatched = true;
  subscribe("http.client.request.created", (message) => {
    const { request } = message as Json;
    quietly(() => hear(request, request.path));
  });
  // Node has this channel from 22.17.
  subscribe("http2.client.stream.created", (message) => {
    const { stream, headers } = message as Json;
    quietly(() => hear(stream, headers[":path"]));
  });
}

function hear(stream: EventEmitter, path: string): void {
  const connection = TURN.test(path) && currentInFlight()?.connection;
  if (connection) stream.once("close", connection.streamOpened());
}
