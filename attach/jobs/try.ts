// One try at a job: we listen in on its callbacks, and so know what it is doing.

import { InFlight } from "../in_flight/in_flight";
import { watchedTools } from "../in_flight/tools";
import type { InteractionUpdate, SendOptions } from "../sdk/types";
import { type Json, quietly } from "../util";
import { CUT_SHORT } from "./notices";

export class Try {
  readonly inFlight: InFlight;
  /** When it last saved a checkpoint, in milliseconds since the epoch. */
  checkpointAt: number | undefined;
  /** The latest update of each, by its id. */
  private readonly openCalls = new Map<string, Json>();
  private onDelta: SendOptions["onDelta"];

  /** `pulse` is called for all that the run does, including what its store does not show. */
  constructor(private readonly pulse: () => void) {
    this.inFlight = new InFlight(pulse);
  }

  listen = (options: SendOptions): SendOptions => {
    const { inFlight } = this;
    const { customTools, onConnectionStateChange } = options.local ?? {};
    const onStep = inFlight.watchedCallback("onStep", options.onStep);
    this.onDelta = inFlight.watchedCallback("onDelta", options.onDelta);
    return {
      ...options,
      onStep,
      onDelta: (delta) => {
        quietly(() => this.note(delta.update));
        return this.onDelta?.(delta);
      },
      local: {
        ...options.local,
        customTools: customTools && watchedTools(customTools, inFlight),
        onConnectionStateChange: (state) => {
          this.pulse();
          inFlight.connection.sdkReports(state.state);
          return onConnectionStateChange?.(state);
        },
      },
    };
  };

  private note(update: InteractionUpdate): void {
    // A server that an agent left in the background may print for ever.
    if (update.type === "shell-output-delta") return;
    this.pulse();
    this.inFlight.connection.modelAnswered();
    if (opensCall(update)) this.openCalls.set((update as Json).callId, update);
    else if (update.type === "tool-call-completed") this.openCalls.delete(update.callId);
    this.noteWork(update);
  }

  /** A subagent's calls come inside an update about its own `task` call. */
  private noteWork(update: Json): void {
    if (opensCall(update)) this.inFlight.callOpened(update.callId, update.toolCall);
    else if (update.type === "tool-call-completed")
      this.inFlight.callClosed(update.callId, update.toolCall);
    else if (update.taskUpdate) this.noteWork(update.taskUpdate);
  }

  /** Tells the program's `onDelta` that the calls which the run left open will not come back. */
  closeOpenCalls(): void {
    for (const open of this.openCalls.values()) {
      const toolCall = { ...open.toolCall, result: CUT_SHORT };
      const update = { ...open, type: "tool-call-completed", toolCall } as InteractionUpdate;
      Promise.resolve(quietly(() => this.onDelta?.({ update }))).catch(() => {});
    }
    this.openCalls.clear();
  }
}

function opensCall({ type }: Json): boolean {
  return type === "tool-call-started" || type === "partial-tool-call";
}
