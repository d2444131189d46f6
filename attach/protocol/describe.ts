// What a record says of a send, so that watchdogd can resend it after a crash.

import path from "node:path";
import { OPTIONS } from "../sdk/members";
import type { AgentOptions, Prompt, SendOptions } from "../sdk/types";
import { apiKeys, withoutKeys } from "../secrets";
import type { Json } from "../util";

/** Leaves out `local`, which can change between sends. */
export function unrecordedOfAgent(given: Partial<AgentOptions>, isResumed: boolean): string[] {
  // The SDK stores only the subagents that an agent was created with.
  const hasNewSubagents = isResumed && Object.keys(given.agents ?? {}).length > 0;
  return [...beyondWatchdogd(given, OPTIONS.AgentOptions), ...(hasNewSubagents ? ["agents"] : [])];
}

export function describeSend(
  agent: Partial<AgentOptions>,
  prompt: Prompt,
  send: SendOptions,
  agentsUnrecorded: string[],
): Json {
  const keys = apiKeys(agent.apiKey);
  const servers = Object.entries(send.mcpServers ?? agent.mcpServers ?? {});
  const unrecorded = [
    ...agentsUnrecorded,
    ...beyondWatchdogd(agent.local, OPTIONS.LocalAgentOptions, "local."),
    ...beyondWatchdogd(
      agent.local?.sandboxOptions,
      OPTIONS.SandboxOptions,
      "local.sandboxOptions.",
    ),
    ...beyondWatchdogd(send, OPTIONS.SendOptions),
    ...beyondWatchdogd(send.local, OPTIONS.LocalSendOptions, "local."),
  ];
  return {
    request: withoutKeys(typeof prompt === "string" ? prompt : prompt.text, keys),
    has_images: typeof prompt !== "string" && Boolean(prompt.images?.length),
    tools: agent.tools,
    disallowed_tools: agent.disallowedTools,
    // For an agent's first send, the store has the agent's model and not the send's.
    model: send.model && { id: send.model.id, params: send.model.params ?? [] },
    mode: send.mode,
    sandbox: agent.local?.sandboxOptions?.enabled,
    auto_review: agent.local?.autoReview,
    dirs: agent.local?.dirs?.map((folder) => path.resolve(folder)),
    setting_sources: agent.local?.settingSources,
    mcp_servers: Object.fromEntries(
      servers.map(([name, server]) => [name, hasSecrets(server, keys) ? null : server]),
    ),
    unrecorded: [...new Set(unrecorded)],
  };
}

/** The names of the options that are set, and that watchdogd's own bridge could not give the agent. */
function beyondWatchdogd(options: Json | undefined, classes: Json, prefix = ""): string[] {
  const { recorded = [], stored = [], harmless = [] } = classes;
  const known = [...recorded, ...stored, ...harmless];
  return Object.entries(options ?? {}).flatMap(([name, value]) => {
    const isUnset = value == null || (name === "customTools" && !Object.keys(value).length);
    return isUnset || known.includes(name) ? [] : [prefix + name];
  });
}

function hasSecrets(server: Json, keys: string[]): boolean {
  const isFilled = ["headers", "env", "auth"].some(
    (name) => Object.keys(server[name] ?? {}).length,
  );
  const text = JSON.stringify(server);
  return isFilled || /[?@]/.test(server.url ?? "") || keys.some((key) => text.includes(key));
}
