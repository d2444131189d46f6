// Every member and option in the SDK's types, and what we do about it.
// A test compares these lists with the types of each SDK, and fails on any name that is not here.

/**
 * A `wrapped` member knows of jobs. A `safe` one is left as it is: it starts, ends and reports no
 * run, or is right to answer for the latest run. `Agent.prompt` goes through `Agent.create`.
 */
export const MEMBERS = {
  Agent: {
    wrapped: [
      "create",
      "resume",
      "getRun",
      "listRuns",
      "cancelRun",
      "archive",
      "delete",
      "disposeLocalStores",
    ],
    safe: ["prompt", "list", "get", "unarchive", "getUsage", "messages"],
  },
  SDKAgent: {
    wrapped: ["send", "summarize", "close", "asyncDispose"],
    safe: ["agentId", "model", "reload", "listArtifacts", "downloadArtifact", "getUsage"],
  },
  Run: {
    wrapped: [
      "id",
      "createdAt",
      "status",
      "error",
      "usage",
      "durationMs",
      "stream",
      "wait",
      "cancel",
      "conversation",
      "steer",
      "onDidChangeStatus",
    ],
    safe: ["agentId", "requestId", "result", "model", "git", "supports", "unsupportedReason"],
  },
};

/**
 * The program itself resends with all of these, but for `idempotencyKey` and `force`. The classes
 * say how watchdogd's own bridge gets each after a crash: from our record, from the SDK's store, or
 * not at all, which is either harmless or rules that resend out. So does an option that is not here.
 */
export const OPTIONS = {
  AgentOptions: {
    recorded: ["tools", "disallowedTools", "mode", "mcpServers", "local"],
    stored: ["model", "agents"],
    harmless: ["agentId", "apiKey", "name", "idempotencyKey", "cloud"],
    onlyTheProgram: ["systemPrompt", "teamId"],
  },
  LocalAgentOptions: {
    recorded: ["dirs", "autoReview", "settingSources", "sandboxOptions"],
    stored: ["cwd"],
    harmless: ["store", "enableAgentRetries", "onConnectionStateChange"],
    onlyTheProgram: [
      "customTools",
      "fs",
      "onMcpAuthRequest",
      "hostMcpBridgeUrls",
      "subagentInherit",
      "resourceProviderOptions",
      "reportedWorkspacePath",
    ],
  },
  SandboxOptions: {
    recorded: ["enabled"],
    onlyTheProgram: ["binaryPath"],
  },
  SendOptions: {
    recorded: ["model", "mode", "mcpServers", "local"],
    harmless: ["onStep", "onDelta", "idempotencyKey", "cloud"],
  },
  LocalSendOptions: {
    harmless: ["force", "onConnectionStateChange"],
    onlyTheProgram: [
      "customTools",
      "fs",
      "onMcpAuthRequest",
      "subagentInherit",
      "resourceProviderOptions",
      "reportedWorkspacePath",
    ],
  },
};

/** The fields of the values in a prompt and in those options. A resend has a copy of each. */
export const FIELDS = {
  SDKUserMessage: ["text", "images"],
  SDKImage: ["url", "data", "mimeType", "dimension"],
  ModelSelection: ["id", "params", "maxMode"],
  ModelParameterValue: ["id", "value"],
  McpServerConfig: ["type", "command", "args", "env", "cwd", "url", "headers", "auth"],
  SDKCustomTool: ["description", "inputSchema", "outputSchema", "annotations", "execute"],
  LocalSubagentInherit: ["resourceProviderOptions", "reportedWorkspacePath"],
  LocalSubagentResourceProviderFields: [
    "overrideReadExecutor",
    "overrideWriteExecutor",
    "overrideGrepExecutor",
    "overrideLsExecutor",
    "overrideDeleteExecutor",
    "overrideShellExecutor",
    "suppressDefaultShellExecutor",
  ],
};
