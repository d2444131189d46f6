// Knowing when an MCP server is at work on a call. We only listen to its traffic.

import type { ChildProcess } from "node:child_process";
import { isCalledBySdk } from "../loaders/this_file";
import { noteServer } from "../protocol/host";
import { aroundSpawn } from "../sdk/spawning";
import { type Json, lineReader, parsed, quietly, replaceMethod } from "../util";
import { currentInFlight, type Tracker } from "./in_flight";

const GREETS_A_SERVER = /^\{.*"method":"initialize"/;
const BEGINS_OR_ENDS_A_CALL = /"(tools\/call|notifications\/cancelled)"/;

/** The calls that one server has yet to answer. */
class Calls {
  private readonly open = new Map<unknown, Tracker>();

  get areOpen(): boolean {
    return this.open.size > 0;
  }

  sent(text: unknown): void {
    if (typeof text !== "string" || !BEGINS_OR_ENDS_A_CALL.test(text)) return;
    const { id, method, params } = parsed(text);
    if (method === "notifications/cancelled") this.open.get(params.requestId)?.loseSight();
    const inFlight = method === "tools/call" ? currentInFlight() : undefined;
    if (inFlight) this.open.set(id, inFlight.begin({ kind: "tool", name: String(params.name) }));
  }

  received(line: string): void {
    const { id, method, result, error }: Json = this.areOpen ? parsed(line) : {};
    if (method !== undefined) return;
    this.open.get(id)?.end(result ?? error);
    this.open.delete(id);
  }

  /** What a server has begun may go on, although its connection or its process has ended. */
  cutOff(): void {
    this.open.forEach((call) => call.loseSight());
    this.open.clear();
  }
}

export function watchMcpCalls(): void {
  aroundSpawn({ after: (child) => (currentInFlight() || isCalledBySdk()) && watchPipes(child) });
  if (typeof fetch === "function") watchFetch();
}

function watchPipes(child: ChildProcess): void {
  const { stdin, stdout } = child;
  if (!stdin || !stdout) return;
  const [calls, write, emit] = [new Calls(), stdin.write, stdout.emit];
  let isFirstWrite = true;
  let read: ReturnType<typeof lineReader> | undefined;
  replaceMethod(stdin, "write", (...given: unknown[]) => {
    // Output is not read between calls, so what was left of a line then is of no use now.
    if (!calls.areOpen) read = lineReader((line) => calls.received(line));
    if (isFirstWrite && GREETS_A_SERVER.test(String(given[0]))) noteServer(child);
    isFirstWrite = false;
    quietly(() => calls.sent(given[0]));
    return Reflect.apply(write, stdin, given);
  });
  // A listener of ours would start the output flowing before its real reader is there.
  replaceMethod(stdout, "emit", (...given: any[]) => {
    if (given[0] === "data" && calls.areOpen) quietly(() => read?.(given[1]));
    return Reflect.apply(emit, stdout, given);
  });
  child.once("exit", () => calls.cutOff());
}

function watchFetch(): void {
  globalThis.fetch = new Proxy(fetch, {
    apply(real, self, given) {
      const calls = new Calls();
      if (currentInFlight()) quietly(() => calls.sent(given[1]?.body));
      const answer: Promise<Response> = Reflect.apply(real, self, given);
      if (calls.areOpen) {
        const over = () => calls.cutOff();
        answer.then((response) => readAnswer(response.clone(), calls)).then(over, over);
      }
      return answer;
    },
  });
}

/** It is JSON, or a stream of events that have JSON after `data:`. */
async function readAnswer(response: Response, calls: Calls): Promise<void> {
  if (!response.headers.get("content-type")?.includes("event-stream")) {
    return calls.received(await response.text());
  }
  const read = lineReader((line) => calls.received(line.replace(/^data:/, "")));
  for await (const bytes of response.body!) {
    read(bytes);
    if (!calls.areOpen) return;
  }
}
