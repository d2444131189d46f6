// What one try has at work. A cancel or a failure stops none of it, but for a cancelled shell.

import { AsyncLocalStorage } from "node:async_hooks";
import { isPromise, type Json } from "../util";
import { Connection } from "./connection";

const LATE_RESULTS_KEPT = 20;

export interface Work {
  id: number;
  /** A `tool` is a custom or an MCP tool. */
  kind: "tool" | "shell" | "hook" | "callback";
  name: string;
  /** In milliseconds since the epoch. */
  since: number;
  /** Of a custom tool. */
  callId?: string;
  /** Of a shell: the arguments of its process, among which is its command. */
  args?: string[];
  /** Of a shell: ends it, as the SDK's cancel would. */
  stop?(): void;
  /** Of an MCP call: the SDK has stopped listening for its answer, so its end will not be seen. */
  isOutOfSight?: boolean;
}

export interface Tracker {
  end(result?: unknown): void;
  loseSight(): void;
}

export interface LateResult {
  work: Work;
  result: unknown;
}

/** The SDK starts a run's processes and requests in the async context of its send. */
const current = new AsyncLocalStorage<InFlight>();
let lastId = 0;

export function currentInFlight(): InFlight | undefined {
  return current.getStore();
}

export class InFlight {
  private readonly atWork = new Set<Work>();
  /** Of the work that has ended, and whose call the run has not closed. */
  private unclaimed: LateResult[] = [];
  /** The command of each open shell call, by its id. */
  private readonly openShells = new Map<string, string>();
  readonly connection = new Connection();
  refusesTools = false;

  constructor(private readonly pulse: () => void) {}

  during<T>(send: () => T): T {
    return current.run(this, send);
  }

  begin(fields: Omit<Work, "id" | "since">): Tracker {
    const work: Work = { ...fields, id: ++lastId, since: Date.now() };
    this.atWork.add(work);
    this.pulse();
    return { end: (result) => this.end(work, result), loseSight: () => (work.isOutOfSight = true) };
  }

  private end(work: Work, result: unknown): void {
    if (!this.atWork.delete(work)) return;
    this.pulse();
    const command = this.commandOf(work);
    if (result === undefined || (work.kind === "shell" && !command)) return;
    const late = { work: command ? { ...work, name: `shell ${command}` } : work, result };
    this.unclaimed = [...this.unclaimed, late].slice(-LATE_RESULTS_KEPT);
  }

  watchedCallback<T>(name: string, callback: ((given: T) => void | Promise<void>) | undefined) {
    if (!callback) return undefined;
    return (given: T) => {
      const returned = callback(given);
      if (!isPromise(returned)) return returned;
      const { end } = this.begin({ kind: "callback", name });
      return Promise.resolve(returned).finally(() => end());
    };
  }

  callOpened(id: string, call: Json): void {
    if (call.type === "shell") this.openShells.set(id, call.args?.command ?? "");
  }

  /** The model has the call's result. A shell that is still running has gone to the background. */
  callClosed(id: string, call: Json): void {
    this.openShells.delete(id);
    const command = call.type === "shell" ? call.args?.command : undefined;
    const isOfCall = (work: Work) =>
      work.callId ? work.callId === id : work.name === call.args?.toolName || runs(work, command);
    for (const work of this.atWork) {
      if (runs(work, command) || (work.isOutOfSight && isOfCall(work))) this.atWork.delete(work);
    }
    this.unclaimed = this.unclaimed.filter(({ work }) => !isOfCall(work));
  }

  private commandOf(shell: Work): string | undefined {
    return [...this.openShells.values()].find((command) => runs(shell, command));
  }

  /** With no shell call open, any command that is left is in the background, and the model knows. */
  get work(): Work[] {
    return [...this.atWork].filter((work) => work.kind !== "shell" || this.openShells.size > 0);
  }

  /** What the model never saw. */
  get lateResults(): LateResult[] {
    return this.unclaimed;
  }

  /** For a try that another has replaced: its custom tools are not begun any more. */
  refuseTools(): void {
    this.refusesTools = true;
  }

  /** A connection that was opened during the send may keep this object for long. */
  forget(): void {
    this.atWork.clear();
    this.openShells.clear();
    this.unclaimed = [];
  }
}

function runs(work: Work, command: string | undefined): boolean {
  return Boolean(command && work.args?.includes(command));
}
