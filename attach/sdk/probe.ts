// One tiny prompt on a scratch agent, which tells an outage from a fault of the job's own.

import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { nodeCrypto, PATIENCE, quietly, SECOND, within } from "../util";
import type { AgentOptions, Run, Sdk, SDKAgent } from "./types";
import { isAtLeast } from "./version";

const PROMPT = "Reply with the single word: ok";

/** What a probe takes from its job. */
export type Caller = Pick<AgentOptions, "model" | "apiKey" | "teamId">;

/** Resolves with the error that it met, or with nothing if the model answered. */
export type Probe = (
  caller: Caller,
  seconds: number,
  stop: AbortSignal,
) => Promise<string | undefined>;

/** Call it before `Agent.create` is wrapped. An older SDK cannot take an agent's tools away. */
export function probeOf(sdk: Sdk, version: string | undefined): Probe | undefined {
  if (!isAtLeast(version, "1.0.31")) return undefined;
  const create = sdk.Agent.create.bind(sdk.Agent);

  return async (caller, seconds, stop) => {
    const cwd = newScratchFolder();
    const store = new sdk.JsonlLocalAgentStore(path.join(cwd, "store"));
    const local = { cwd, store, settingSources: [], enableAgentRetries: false };
    const prompt = new Prompt(create({ ...caller, tools: [], local }));

    const timer = setTimeout(() => prompt.end("The probe timed out."), seconds * SECOND);
    const giveUp = () => prompt.end("The probe was stopped.");
    stop.addEventListener("abort", giveUp);
    const error = await prompt.ended;
    stop.removeEventListener("abort", giveUp);
    clearTimeout(timer);
    // The SDK may write to the store for a moment after it has closed the agent.
    void prompt.closed.then(() => setTimeout(removeScratchFolder, PATIENCE, cwd).unref());
    return error;
  };
}

const scratchFolders = new Set<string>();
let removesAtExit = false;

function newScratchFolder(): string {
  if (!removesAtExit) process.on("exit", () => scratchFolders.forEach(removeScratchFolder));
  removesAtExit = true;
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "watchdogd-probe-"));
  scratchFolders.add(folder);
  return folder;
}

function removeScratchFolder(folder: string): void {
  scratchFolders.delete(folder);
  quietly(() => fs.rmSync(folder, { recursive: true, force: true }));
}

/** The model's first word is enough, so that a slow model is not taken for a broken service. */
class Prompt {
  end!: (error?: string) => void;
  readonly ended = new Promise<string | undefined>((resolve) => (this.end = resolve));
  readonly closed: Promise<void>;

  constructor(creating: Promise<SDKAgent>) {
    this.closed = this.send(creating).catch((error) => this.end(String(error?.message)));
  }

  private async send(creating: Promise<SDKAgent>): Promise<void> {
    const agent = await creating;
    try {
      const onDelta = ({ update }: { update: { type: string } }) => {
        if (update.type === "text-delta" || update.type === "thinking-delta") this.end();
      };
      await this.seeThrough(await agent.send(PROMPT, { onDelta }));
    } finally {
      await agent[Symbol.asyncDispose]();
    }
  }

  private async seeThrough(run: Run): Promise<void> {
    const waiting = run.wait().then(
      ({ status, error }) => this.end(status === "finished" ? undefined : (error?.message ?? "")),
      (error) => this.end(String(error?.message)),
    );
    await this.ended;
    if (run.status === "running") await run.cancel();
    await within(waiting, PATIENCE);
  }
}

/** The same for all jobs that one probe can answer for. The key cannot be worked out from it. */
export function probeGroup({ model, apiKey, teamId }: Caller): string {
  const caller = JSON.stringify([model?.id, apiKey, teamId]);
  return nodeCrypto().createHash("sha256").update(caller).digest("hex").slice(0, 8);
}
