// What the program asked for, kept as it was at that moment so that it can be asked for again.

import { AsyncLocalStorage } from "node:async_hooks";
import { describeSend } from "../protocol/describe";
import {
  copyAgentOptions,
  copyModel,
  copyPrompt,
  copySendOptions,
  flatSendOptions,
} from "../sdk/copies";
import type { AgentOptions, Prompt, Run, SDKAgent, SendOptions } from "../sdk/types";
import type { Json } from "../util";

/** Adds our own listeners to a send's options. */
export type Listen = (options: SendOptions) => SendOptions;

export interface Request {
  readonly model: SendOptions["model"];
  /** Makes the program's own call; or, after that has failed without a run, the same again. */
  first(listen: Listen, isAgain: boolean): Promise<Run>;
  /** Makes it again with `text`. With `repeat` the request follows that. */
  again(listen: Listen, text: string, repeat: boolean): Promise<Run>;
  /** Runs `step` in the async context of the program's call. */
  inContext<T>(step: () => T): T;
  /** The fields of the job's record. */
  describe(agentsUnrecorded: string[]): Json;
}

/** What a send takes from its agent. */
interface FromAgent extends Pick<SendOptions, "model" | "mode"> {
  /** The SDK's own copy of the agent's options. */
  options: Partial<AgentOptions>;
  /** The program's own object, which the SDK reads afresh at each send. */
  local: AgentOptions["local"];
}

export function sendRequest(
  send: SDKAgent["send"],
  prompt: Prompt,
  options: SendOptions,
  fromAgent: FromAgent,
): Request {
  const agent = { ...fromAgent.options, local: fromAgent.local };
  const [given, keptPrompt, keptAgent] = [
    flatSendOptions(options),
    copyPrompt(prompt),
    copyAgentOptions(agent),
  ];
  // A repeated key would fetch the old run, and `force` could expire a healthy one.
  const { idempotencyKey, ...kept } = copySendOptions(given);
  kept.local = { ...kept.local, force: false };
  kept.model ??= copyModel(fromAgent.model);
  kept.mode ??= fromAgent.mode;

  async function sendKept(listen: Listen, message: Prompt, sending: SendOptions): Promise<Run> {
    fromAgent.options.local = keptAgent.local;
    try {
      return await send(message, listen(withAgentsCallbacks(sending, keptAgent)));
    } finally {
      fromAgent.options.local = fromAgent.local;
    }
  }

  return {
    model: kept.model,
    first: (listen, isAgain) =>
      isAgain
        ? sendKept(listen, keptPrompt, { ...kept, idempotencyKey })
        : send(prompt, listen(withAgentsCallbacks(given, agent))),
    again(listen, text, repeat) {
      const request = typeof keptPrompt === "string" ? { text: keptPrompt } : keptPrompt;
      const repeated = { ...request, text: `${text}\n\nThe request was:\n\n${request.text}` };
      return sendKept(listen, repeat ? repeated : text, kept);
    },
    inContext: AsyncLocalStorage.snapshot(),
    describe: (agentsUnrecorded) => describeSend(keptAgent, keptPrompt, kept, agentsUnrecorded),
  };
}

/** A send's own callbacks replace its agent's, so those that we listen in on must be in the send. */
function withAgentsCallbacks(options: SendOptions, agent: Partial<AgentOptions>): SendOptions {
  const local = { ...options.local };
  local.customTools ??= agent.local?.customTools;
  local.onConnectionStateChange ??= agent.local?.onConnectionStateChange;
  return { ...options, local };
}

/** A summary has no prompt and no options, and is resent by asking for it again. */
export function summaryRequest(
  summarize: SDKAgent["summarize"],
  model: SendOptions["model"],
): Request {
  return {
    model: copyModel(model),
    first: () => summarize(),
    again: () => summarize(),
    inContext: AsyncLocalStorage.snapshot(),
    describe: () => ({ unrecorded: ["the request for a summary"] }),
  };
}
