/// <reference lib="esnext.disposable" />
import type { Agent, LocalAgentStore, Run, RunResult, SDKAgent, SDKMessage } from "@cursor/sdk";

type Send = Parameters<SDKAgent["send"]>;

export interface GuardOptions {
  /** The agent's workspace. By default, the working directory. */
  cwd?: string;
  /** The store that the agent was given as `local.store`, if any. */
  store?: LocalAgentStore;
  /** The SDK's `Agent`, where this file cannot import it by itself. */
  Agent?: typeof Agent;
}

export interface Guard {
  /** Whether the run was stopped from outside, so that the guard let go of it. */
  readonly released: boolean;
  /** Stop watching. A guard also stops when its run ends, and never keeps a program alive. */
  stop(): void;
  [Symbol.dispose](): void;
}

export interface SendOptions extends GuardOptions {
  /** Gets each message. If it throws, the run is cancelled. */
  onMessage?: (message: SDKMessage) => unknown;
  /** Gets each run as it starts. */
  onRun?: (run: Run) => unknown;
  /** Goes to `agent.send`. */
  options?: Send[1];
  /** At most this many resends. Default 3. */
  attempts?: number;
  /** Seconds before the first resend, doubling with jitter; far more at capacity. Default 1. */
  backoff?: number;
  /** The longest wait, in seconds. Default 300, or 1800 after a capacity error. */
  maxBackoff?: number;
  /** Cancels the run, and ends the resends. */
  signal?: AbortSignal;
}

/** Makes a cancel from outside release `run.stream()` and `run.wait()`. */
export function guard(run: Run, options?: GuardOptions): Guard;

/**
 * Sends a prompt under a guard, and resolves to the last run's result. It sends again after a
 * cancel from outside or an error that a resend helps, and never after the program's own cancel,
 * a permanent error or a newer turn from elsewhere.
 */
export function send(agent: SDKAgent, prompt: Send[0], options?: SendOptions): Promise<RunResult>;
