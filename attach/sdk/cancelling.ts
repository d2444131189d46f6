// Cancelling a run that no handle of the program stands for.

import type { AgentOptions, Sdk } from "./types";

/** Where an agent's runs are kept. */
export type Place = Pick<NonNullable<AgentOptions["local"]>, "cwd" | "store">;

export function placeOf({ local }: Partial<AgentOptions>): Place {
  return { cwd: local?.cwd, store: local?.store };
}

export async function cancelById({ Agent }: Sdk, runId: string, place: Place): Promise<void> {
  const run = await Agent.getRun(runId, { runtime: "local", ...place });
  await run.cancel();
}
