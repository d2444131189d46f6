// Copies of what a program passes to the SDK, which stay as they are when it changes its objects.
// It may have built them as class instances, so fields are read by name, as the SDK reads them.

import type { Json } from "../util";
import { FIELDS, OPTIONS } from "./members";
import type { CustomTools, Prompt, SendOptions } from "./types";

type Copy = (value: any) => any;

const namesOf = (classes: Record<string, string[]>) => Object.values(classes).flat();

/** One level: the object's own fields, and any of `names` that it inherits. */
function flatten(object: Json, names: string[]): Json {
  const all = [...new Set([...Object.keys(object), ...names])];
  const entries = all.map((name) => [name, object[name]]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

/** The fields that `inner` does not name are shared with the original, as a file system must be. */
function shaped(names: string[], inner: Record<string, Copy> = {}): Copy {
  return (value) => {
    if (typeof value !== "object" || value === null) return value;
    const copy = flatten(value, names);
    for (const name in inner) if (copy[name] != null) copy[name] = inner[name](copy[name]);
    return copy;
  };
}

function listOf(copy: Copy): Copy {
  return (list) => Array.from(list, copy);
}

function mapOf(copy: Copy): Copy {
  return (map) => Object.fromEntries(Object.entries(map).map(([name, each]) => [name, copy(each)]));
}

const json: Copy = (value) => JSON.parse(JSON.stringify(value));
const executors = shaped(FIELDS.LocalSubagentResourceProviderFields);
const servers = mapOf(
  shaped(FIELDS.McpServerConfig, { args: json, env: json, headers: json, auth: json }),
);
const toolFields = shaped(FIELDS.SDKCustomTool, {
  inputSchema: json,
  outputSchema: json,
  annotations: json,
});
const tools: Copy = mapOf((tool: CustomTools[string]) => ({
  ...toolFields(tool),
  execute: tool.execute?.bind(tool),
}));
const IN_LOCAL = {
  customTools: tools,
  dirs: json,
  settingSources: json,
  sandboxOptions: shaped(namesOf(OPTIONS.SandboxOptions)),
  resourceProviderOptions: executors,
  subagentInherit: shaped(FIELDS.LocalSubagentInherit, { resourceProviderOptions: executors }),
};

export const copyModel = shaped(FIELDS.ModelSelection, {
  params: listOf(shaped(FIELDS.ModelParameterValue)),
});

export const copyPrompt: (prompt: Prompt) => Prompt = shaped(FIELDS.SDKUserMessage, {
  images: listOf(shaped(FIELDS.SDKImage)),
});

export const copySendOptions: (options: SendOptions) => SendOptions = shaped(
  namesOf(OPTIONS.SendOptions),
  {
    model: copyModel,
    mcpServers: servers,
    local: shaped(namesOf(OPTIONS.LocalSendOptions), IN_LOCAL),
  },
);

export const copyAgentOptions = shaped(namesOf(OPTIONS.AgentOptions), {
  tools: json,
  disallowedTools: json,
  mcpServers: servers,
  local: shaped(namesOf(OPTIONS.LocalAgentOptions), IN_LOCAL),
});

/** Plain objects to add our own listeners to. The values in them are still the program's. */
export const flatSendOptions: (options: SendOptions) => SendOptions = shaped(
  namesOf(OPTIONS.SendOptions),
  { local: shaped(namesOf(OPTIONS.LocalSendOptions)) },
);

export const flatTool = shaped(FIELDS.SDKCustomTool);
