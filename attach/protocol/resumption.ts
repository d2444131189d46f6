// An agent that the program has resumed, and not sent on yet.
// Its record makes watchdogd leave to this program whatever a crash left of the agent's last run.

import { cancelById, type Place, placeOf } from "../sdk/cancelling";
import type { AgentOptions, Sdk } from "../sdk/types";
import { DiskRecord, type Recorded } from "./record";

const announced = new Map<string, Resumption>();
const whenDropped = new FinalizationRegistry<Resumption>((each) => each.withdraw());
let withdrawsAtExit = false;

export function resumptionOf(agentId: string): Resumption | undefined {
  return announced.get(agentId);
}

/** It does not keep the agent, so that a program can drop one that it never closed. */
export class Resumption {
  private readonly agentId: string;
  private readonly record: DiskRecord;
  private readonly place: Place;

  constructor(
    private readonly sdk: Sdk,
    agent: Recorded & { options: Partial<AgentOptions> },
  ) {
    this.agentId = agent.id;
    this.record = new DiskRecord(agent);
    this.place = placeOf(agent.options);
    whenDropped.register(agent, this);
  }

  announce(): void {
    announced.get(this.agentId)?.withdraw();
    if (!this.record.save({ state: "resumed", runs: [] })) return;
    announced.set(this.agentId, this);
    if (!withdrawsAtExit)
      process.prependListener("exit", () => announced.forEach((each) => each.withdraw()));
    withdrawsAtExit = true;
  }

  withdraw(): void {
    this.record.remove();
    if (announced.get(this.agentId) === this) announced.delete(this.agentId);
  }

  /** Cancels a run that a dead program left on the agent. */
  free(runId: string): Promise<void> {
    return cancelById(this.sdk, runId, this.place);
  }
}
