// Attaches a program of Cursor's agent SDK to watchdogd, with no change to the program's code:
//
//   NODE_OPTIONS="--require /path/to/attach.cjs" python agent.py      # or node agent.mjs
//
// It records which runs this process drives, and carries out watchdogd's orders on them. It decides
// nothing. With no watchdogd to talk to, the program behaves as if it were not attached.
//
// A program that bundles the SDK calls `attach(sdk)` itself, with the SDK's module.
// This file needs nothing but Node.

"use strict";

const fs = require("node:fs");
const path = require("node:path");

/**
 * @typedef {typeof import("@cursor/sdk")} Sdk
 * @typedef {import("@cursor/sdk").AgentOptions} AgentOptions
 * @typedef {import("@cursor/sdk").Run} Run
 * @typedef {import("@cursor/sdk").RunResult} RunResult
 * @typedef {import("@cursor/sdk").RunStatus} RunStatus
 * @typedef {import("@cursor/sdk").SDKAgent} SdkAgent
 * @typedef {import("@cursor/sdk").SDKMessage} Message
 * @typedef {import("@cursor/sdk").SDKUserMessage | string} Prompt
 * @typedef {import("@cursor/sdk").SendOptions} SendOptions
 * @typedef {import("node:net").Socket} Socket
 * @typedef {Record<string, any>} Json
 */

const PROTOCOL = 1;
const HOOK = "watchdogd.attach";
const SDK_FILE = /@cursor[\\/]sdk[\\/]dist[\\/]/;
const SECOND = 1000;
const HOUR = 3600 * SECOND;
/** For a watchdogd to say anything at all, and for one that has gone to come back. */
const PATIENCE = 5 * SECOND;
/** The SDK may be slow to start its MCP servers. */
const RESEND_STARTS_WITHIN = 600 * SECOND;
const REMEMBERED = 200;

// ---------------------------------------------------------------------------------------------
// Small things

let hasWarned = false;

/** @param {string} what @param {any} [error] */
function warnOnce(what, error) {
  if (hasWarned) return;
  hasWarned = true;
  const cause = error ? ` (${error.code ?? error.message})` : "";
  attempt(() => fs.writeSync(2, `watchdogd: ${what}${cause}; the program goes on unattached.\n`));
}

/** Nothing of ours may throw into the program. @template T @param {() => T} step */
function attempt(step) {
  try {
    return step();
  } catch {
    return undefined;
  }
}

/** @template K, V @param {Map<K, V>} map @param {K} key @param {V} value */
function remember(map, key, value) {
  map.set(key, value);
  if (map.size > REMEMBERED) map.delete([...map.keys()][0]);
}

/** Waits for `promise`, but no longer than `ms`. @param {Promise<unknown>} promise @param {number} ms */
function within(promise, ms) {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms);
    const done = () => resolve(clearTimeout(timer));
    promise.then(done, done);
  });
}

/** @param {any} object @param {PropertyKey} name @param {Function} value */
function replaceMethod(object, name, value) {
  Object.defineProperty(object, name, { value, configurable: true, writable: true });
}

/** @param {Socket} socket @param {(message: Json) => void} hear */
function readLines(socket, hear) {
  let rest = "";
  socket.setEncoding("utf8").on("data", (text) => {
    const lines = (rest + text).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) hear(attempt(() => JSON.parse(line)) ?? {});
  });
}

// ---------------------------------------------------------------------------------------------
// The private folder: our records, our socket, and the sockets of the watchdogds

const FOLDER = (() => {
  const { WATCHDOGD_STATE_DIR: named, XDG_STATE_HOME: xdg } = process.env;
  const home = attempt(() => require("node:os").homedir()) ?? "/";
  const base = xdg && path.isAbsolute(xdg) ? xdg : path.join(home, ".local/state");
  const state = named ? named.replace(/^~(?=\/|$)/, home) : path.join(base, "watchdogd");
  return attempt(() => path.resolve(state, "attached")) ?? "/";
})();

/** @type {Set<string>} */
const savedRecords = new Set();
let ownName = "";
let recordsMade = 0;
/** @type {number | undefined} */
let folderDescriptor;

/** A socket's path is limited to about 100 bytes. @param {string} name */
function socketAddress(name) {
  const direct = path.join(FOLDER, name);
  if (Buffer.byteLength(direct) < 100) return direct;
  folderDescriptor ??= fs.openSync(FOLDER, "r");
  return `/proc/self/fd/${folderDescriptor}/${name}`;
}

/** Makes sure that our socket is there. Throws if it cannot be. */
function listenForOrders() {
  if (ownName && fs.existsSync(path.join(FOLDER, `${ownName}.sock`))) return;
  fs.mkdirSync(FOLDER, { recursive: true, mode: 0o700 });
  if (fs.statSync(FOLDER).uid !== process.geteuid?.()) throw new Error("it is another user's");
  fs.chmodSync(FOLDER, 0o700);
  if (!ownName) {
    ownName = `program-${require("node:crypto").randomBytes(6).toString("hex")}`;
    process.on("exit", () => savedRecords.size || remove(`${ownName}.sock`));
  }
  if (folderDescriptor !== undefined) fs.closeSync(folderDescriptor);
  folderDescriptor = undefined;
  // Node removes the name that it listened on when it exits, and the socket must outlive us: by
  // refusing a connection it proves that we have ended.
  const server = require("node:net").createServer(takeOrder);
  server.on("error", () => {}).listen({ path: socketAddress(`${ownName}.new`), exclusive: true });
  server.unref();
  fs.renameSync(path.join(FOLDER, `${ownName}.new`), path.join(FOLDER, `${ownName}.sock`));
}

/** @param {string} name */
function remove(name) {
  attempt(() => fs.unlinkSync(path.join(FOLDER, name)));
}

/** Tells this process from any other that ever has its pid. Linux only. */
function startTicks() {
  return attempt(() => {
    const stat = fs.readFileSync("/proc/self/stat", "latin1");
    return Number(stat.slice(stat.lastIndexOf(")") + 2).split(" ")[19]);
  });
}

/** One file, which outlives a crash. */
class DiskRecord {
  /** @param {Json} fields */
  constructor(fields) {
    this.number = ++recordsMade;
    this.fields = { protocol: PROTOCOL, pid: process.pid, ticks: startTicks(), ...fields };
  }

  get name() {
    return `${ownName}.${this.number}.json`;
  }

  /** Returns whether it was saved. @param {Json} fields */
  save(fields) {
    try {
      listenForOrders();
      const file = path.join(FOLDER, this.name);
      const text = JSON.stringify({ ...this.fields, ...fields, at: Date.now() / SECOND });
      fs.writeFileSync(`${file}.new`, text, { mode: 0o600 });
      fs.renameSync(`${file}.new`, file);
      savedRecords.add(this.name);
      return true;
    } catch (error) {
      warnOnce(`cannot write to ${FOLDER}`, error);
      // One that is out of date could have a finished job resent.
      remove(`${this.name}.new`);
      this.remove();
      return false;
    }
  }

  remove() {
    if (savedRecords.delete(this.name)) remove(this.name);
  }
}

// ---------------------------------------------------------------------------------------------
// What a record says of an agent's options, so that watchdogd can resend after a crash

/** Those that are recorded, that the SDK's store keeps, or that do not change what an agent does. */
// prettier-ignore
const REPRODUCIBLE = new Set([
  "agentId", "agents", "apiKey", "disallowedTools", "idempotencyKey", "local", "mcpServers", "mode",
  "model", "name", "onDelta", "onStep", "tools", "local.autoReview", "local.cwd", "local.dirs",
  "local.enableAgentRetries", "local.force", "local.onConnectionStateChange",
  "local.sandboxOptions", "local.settingSources", "local.store", "local.sandboxOptions.enabled",
]);

/** @param {Json | undefined} options @param {string} [prefix] @returns {string[]} */
function unrecordedIn(options, prefix = "") {
  return Object.entries(options ?? {}).flatMap(([key, value]) => {
    const name = prefix + key;
    if (name === "local" || name === "local.sandboxOptions") return unrecordedIn(value, `${name}.`);
    const isEmpty = value == null || (name === "local.customTools" && !Object.keys(value).length);
    return isEmpty || REPRODUCIBLE.has(name) ? [] : [name];
  });
}

/** @param {Json} server @param {string[]} keys */
function hasSecrets(server, keys) {
  const filled = ["headers", "env", "auth"].some((name) => Object.keys(server[name] ?? {}).length);
  const text = JSON.stringify(server);
  return filled || /[?@]/.test(server.url ?? "") || keys.some((key) => text.includes(key));
}

/** @param {Partial<AgentOptions>} agent @param {Prompt} prompt @param {SendOptions} send */
function describeRequest(agent, prompt, send) {
  const keys = [agent.apiKey, process.env.CURSOR_API_KEY].flatMap((key) => key?.trim() || []);
  const servers = Object.entries(send.mcpServers ?? agent.mcpServers ?? {});
  const text = typeof prompt === "string" ? prompt : prompt.text;
  return {
    request: keys.reduce((cleaned, key) => cleaned.split(key).join("[API key]"), text),
    has_images: typeof prompt !== "string" && Boolean(prompt.images?.length),
    tools: agent.tools,
    disallowed_tools: agent.disallowedTools,
    mode: send.mode ?? agent.mode,
    sandbox: agent.local?.sandboxOptions?.enabled,
    auto_review: agent.local?.autoReview,
    dirs: agent.local?.dirs?.map((folder) => path.resolve(folder)),
    setting_sources: agent.local?.settingSources,
    mcp_servers: Object.fromEntries(
      servers.map(([name, server]) => [name, hasSecrets(server, keys) ? null : server]),
    ),
    unrecorded: [...new Set([...unrecordedIn(agent), ...unrecordedIn(send)])],
  };
}

// ---------------------------------------------------------------------------------------------
// Asking the watchdogds whether to wait

/** @typedef {"absent" | "no" | "lost"} Reply */

/** @param {string} name @param {Json} question @param {AbortSignal} [signal] @returns {Promise<Reply>} */
function askOne(name, question, signal) {
  return new Promise((resolve) => {
    /** @type {Reply} */
    let reply = "absent";
    const socket = require("node:net").connect(socketAddress(name));
    const hangUp = () => socket.destroy();
    const giveUp = () => {
      reply = "no";
      hangUp();
    };
    signal?.addEventListener("abort", hangUp);
    // Counted in ticks, so that time in which the program's own event loop is blocked is not held
    // against watchdogd.
    let secondsLeft = PATIENCE / SECOND;
    const countdown = setInterval(() => {
      if (--secondsLeft <= 0) giveUp();
    }, SECOND);
    socket.write(`${JSON.stringify(question)}\n`);
    readLines(socket, ({ wait }) => {
      if (!(wait > 0)) return giveUp();
      // It must say so again within that many seconds.
      reply = "lost";
      secondsLeft = Math.min(wait, (24 * HOUR) / SECOND);
    });
    socket.on("error", () => {});
    socket.on("close", () => {
      clearInterval(countdown);
      signal?.removeEventListener("abort", hangUp);
      resolve(reply);
    });
  });
}

/**
 * Waits for as long as any watchdogd asks us to. Returns whether there was one to ask.
 * @param {Json} question @param {AbortSignal} [signal]
 */
async function askWatchdogs(question, signal) {
  let wasHeard = false;
  let mayReturnUntil = 0;
  while (!signal?.aborted) {
    const names = attempt(() => fs.readdirSync(FOLDER)) ?? [];
    const asking = names
      .filter((name) => /^watchdogd-\w+\.sock$/.test(name))
      .map((name) =>
        askOne(name, { protocol: PROTOCOL, ...question }, signal).catch(() => "absent"),
      );
    const replies = await Promise.all(asking);
    wasHeard ||= replies.some((reply) => reply !== "absent");
    if (replies.includes("lost")) mayReturnUntil = performance.now() + PATIENCE;
    else if (replies.includes("no")) break;
    if (signal?.aborted || performance.now() >= mayReturnUntil) break;
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
  return wasHeard;
}

// ---------------------------------------------------------------------------------------------
// A chain: one run for the program, over the real ones that resends link

/** Those that are not over, by the id of their latest real run. @type {Map<string, Chain>} */
const liveChains = new Map();
/** Those that the store alone would misreport, by the id that the program has. @type {Map<string, Chain>} */
const alteredChains = new Map();
const ENDINGS = ["FINISHED", "ERROR", "CANCELLED", "EXPIRED"];

/** One real run of a chain. */
class Leg {
  /** @param {Run} run */
  constructor(run) {
    this.run = run;
    /** We cancelled it, and a resend is to follow. */
    this.isInterrupted = false;
    /** @type {(wasResent: boolean) => void} */
    this.decide = () => {};
    /** @type {Promise<boolean>} */
    this.wasResent = new Promise((resolve) => (this.decide = resolve));
  }
}

class Chain {
  /** @param {AttachedAgent} agent @param {Prompt} prompt @param {SendOptions} options */
  constructor(agent, prompt, options) {
    this.agent = agent;
    this.prompt = prompt;
    this.options = options;
    /** @type {Leg[]} */
    this.legs = [];
    /** As the program sees it. @type {RunStatus} */
    this.status = "running";
    /** @type {Set<(status: RunStatus) => void>} */
    this.listeners = new Set();
    /** Set while an ending is held back. @type {AbortController | undefined} */
    this.hold = undefined;
    /** Set while a resend is starting. @type {Promise<unknown> | undefined} */
    this.resending = undefined;
    this.pulses = 0;
    this.activeAt = 0;
    /** @type {DiskRecord | undefined} */
    this.record = undefined;
  }

  get leg() {
    return this.legs[this.legs.length - 1];
  }

  get state() {
    if (this.status === "running") return this.hold ? "held" : "running";
    return "passed_on";
  }

  /** The program's options for a send, with our ears added. @returns {SendOptions} */
  listening() {
    const { onDelta, local } = this.options;
    const onState =
      local?.onConnectionStateChange ?? this.agent.options.local?.onConnectionStateChange;
    const pulse = () => {
      this.pulses++;
      this.activeAt = Date.now();
    };
    return {
      ...this.options,
      onDelta: (delta) => {
        // A server that an agent left in the background may print for ever.
        if (delta?.update?.type !== "shell-output-delta") pulse();
        return onDelta?.(delta);
      },
      local: {
        ...local,
        onConnectionStateChange: (state) => {
          pulse();
          onState?.(state);
        },
      },
    };
  }

  /** Returns whether the run is recorded, and so can be acted on. @param {Run} run */
  begin(run) {
    const request = describeRequest(this.agent.options, this.prompt, this.options);
    this.record = this.agent.newRecord(request);
    if (!this.record.save({ state: "running", runs: [run.id] })) return false;
    this.follow(run);
    return true;
  }

  /** @param {Run} run */
  follow(run) {
    const leg = new Leg(run);
    this.legs.push(leg);
    liveChains.set(run.id, this);
    run.onDidChangeStatus((status) => this.legEnded(leg, status));
    this.legEnded(leg, run.status);
  }

  save() {
    return this.record?.save({ state: this.state, runs: this.legs.map((leg) => leg.run.id) });
  }

  /** @param {Leg} leg @param {RunStatus} status */
  legEnded(leg, status) {
    if (status === "running" || leg !== this.leg || this.state !== "running") return;
    const mayBeResent = status === "error" || leg.isInterrupted;
    if (!mayBeResent || this.agent.isClosed) return this.end(status);
    this.hold = new AbortController();
    remember(alteredChains, this.legs[0].run.id, this);
    if (this.save()) void this.holdBack(leg, this.hold.signal);
    else this.end(status);
  }

  /** @param {Leg} leg @param {AbortSignal} signal */
  async holdBack(leg, signal) {
    const question = { agent: leg.run.agentId, run: leg.run.id };
    const wasHeard = await askWatchdogs(question, signal);
    await this.resending;
    if (leg !== this.leg || this.status !== "running") return;
    if (!wasHeard && this.legs.length === 1) alteredChains.delete(leg.run.id);
    this.end(leg.run.status);
  }

  /** Gives the program its ending. @param {RunStatus} status */
  end(status) {
    if (this.status !== "running") return;
    this.status = status;
    this.hold?.abort();
    liveChains.delete(this.leg.run.id);
    // The record of a run that watchdogd might still resend says that it must not.
    if (this.leg.isInterrupted || this.leg.run.status === "error") this.save();
    else this.record?.remove();
    this.leg.decide(false);
    for (const listener of this.listeners) listener(status);
  }

  /** The program has done something that rules a resend out. @param {RunStatus} [status] */
  letGo(status) {
    if (this.state !== "held") return;
    this.end(status ?? this.leg.run.status);
  }

  /** For good, whether the program or watchdogd asks. */
  async cancel() {
    this.letGo("cancelled");
    await this.leg.run.cancel();
  }

  async interrupt() {
    const { leg } = this;
    leg.isInterrupted = true;
    // With its store locked, the SDK throws although the run has stopped. It writes again later.
    await leg.run.cancel().catch((error) => {
      if (leg.run.status !== "cancelled") throw error;
    });
  }

  /** Returns the new run, or nothing if the chain ended first. @param {string} text @param {boolean} repeat */
  async resend(text, repeat) {
    const old = this.leg;
    // Until then the SDK may still write to the agent for the old run.
    await within(old.run.wait(), PATIENCE);
    if (this.status !== "running") return undefined;
    const request = typeof this.prompt === "string" ? { text: this.prompt } : this.prompt;
    const prompt = repeat
      ? { ...request, text: `${text}\n\nThe request was:\n\n${request.text}` }
      : text;
    // A repeated key would fetch the old run, and `force` could expire a healthy one.
    const { idempotencyKey, local, ...options } = this.listening();
    const run = await this.agent.realSend(prompt, {
      ...options,
      local: { ...local, force: false },
    });
    if (this.status !== "running") {
      await run.cancel();
      return run;
    }
    this.hold?.abort();
    this.hold = undefined;
    liveChains.delete(old.run.id);
    this.record?.save({ state: "running", runs: [...this.legs.map((leg) => leg.run.id), run.id] });
    this.follow(run);
    old.decide(true);
    return run;
  }

  /** Whether `leg` turns out to be resent. @param {Leg} leg */
  fateOf(leg) {
    leg.run.wait().then(
      (result) => this.legEnded(leg, result.status),
      () => this.legEnded(leg, "error"),
    );
    return leg.wasResent;
  }

  async lastLeg() {
    for (let leg = this.leg; await this.fateOf(leg); ) leg = this.leg;
    return this.leg;
  }

  get usage() {
    const used = this.legs.flatMap((leg) => leg.run.usage ?? []);
    /** @type {Json} */
    const sum = {};
    for (const [name, tokens] of used.flatMap((each) => Object.entries(each))) {
      sum[name] = typeof tokens === "number" ? (sum[name] ?? 0) + tokens : tokens;
    }
    return used.length ? /** @type {Run["usage"]} */ (sum) : undefined;
  }

  get durationMs() {
    if (this.status === "running" || this.leg.run.durationMs === undefined) return undefined;
    return this.legs.reduce((sum, leg) => sum + (leg.run.durationMs ?? 0), 0);
  }

  /** @returns {Promise<RunResult>} */
  async wait() {
    const result = { ...(await (await this.lastLeg()).run.wait()), id: this.legs[0].run.id };
    if (this.status === "cancelled") {
      result.status = "cancelled";
      delete result.error;
    }
    if (this.legs.length === 1) return result;
    return { ...result, usage: this.usage, durationMs: this.durationMs };
  }

  async conversation() {
    await this.lastLeg();
    return (await Promise.all(this.legs.map((leg) => leg.run.conversation()))).flat();
  }

  /**
   * It reads the real streams only as it is read itself, so nothing piles up here.
   * @param {(run: Run) => Promise<Run> | Run} source
   * @returns {AsyncGenerator<Message, void>}
   */
  async *stream(source) {
    const id = this.legs[0].run.id;
    for (const leg of this.legs) {
      let news = leg.run.id === id ? "" : `watchdogd resent the run, as ${leg.run.id}.`;
      for await (let message of (await source(leg.run)).stream()) {
        if (message.type === "status") {
          const isWell = message.status === "FINISHED" && !leg.isInterrupted;
          if (ENDINGS.includes(message.status) && !isWell) {
            if (await this.fateOf(leg)) continue;
            if (this.status === "cancelled" && message.status === "ERROR") {
              message = { ...message, status: "CANCELLED", message: undefined };
            }
          } else if (news && !isWell) {
            message = { ...message, message: news };
            news = "";
          }
        }
        yield leg.run.id === id ? message : { ...message, run_id: id };
      }
      // A resend adds a leg, which this loop then comes to.
      if (!(await this.fateOf(leg))) return;
    }
  }

  /** What the program holds. @param {(run: Run) => Promise<Run> | Run} [source] @returns {Run} */
  handle(source = (run) => run) {
    const chain = this;
    const first = this.legs[0].run;
    /** @type {Partial<Run>} */
    const own = {
      id: first.id,
      createdAt: first.createdAt,
      stream: () => chain.stream(source),
      wait: () => chain.wait(),
      cancel: () => chain.cancel(),
      conversation: () => chain.conversation(),
      onDidChangeStatus(listener) {
        chain.listeners.add(listener);
        return () => chain.listeners.delete(listener);
      },
      get status() {
        return chain.status;
      },
      get error() {
        return chain.status === "error" ? chain.leg.run.error : undefined;
      },
      get usage() {
        return chain.usage;
      },
      get durationMs() {
        return chain.durationMs;
      },
    };
    return new Proxy(first, {
      get(_, name) {
        if (Object.hasOwn(own, name)) return Reflect.get(own, name);
        const value = Reflect.get(chain.leg.run, name);
        return typeof value === "function" && name !== "constructor"
          ? value.bind(chain.leg.run)
          : value;
      },
      set: (_, name, value) => Reflect.set(own, name, value),
    });
  }
}

// ---------------------------------------------------------------------------------------------
// An agent

/** Those that were resumed, and have not sent yet, by id. @type {Map<string, AttachedAgent>} */
const resumedAgents = new Map();

class AttachedAgent {
  /** @param {Sdk} sdk @param {SdkAgent} agent @param {Partial<AgentOptions>} options @param {string} store */
  constructor(sdk, agent, options, store) {
    this.sdk = sdk;
    this.id = agent.agentId;
    this.options = options;
    this.store = store;
    this.realSend = agent.send.bind(agent);
    this.isClosed = false;
    /** @type {Chain | undefined} */
    this.chain = undefined;
    /** @type {DiskRecord | undefined} */
    this.resumption = undefined;

    replaceMethod(agent, "send", this.send.bind(this));
    for (const name of ["close", Symbol.asyncDispose]) {
      const real = Reflect.get(agent, name);
      if (typeof real !== "function") continue;
      replaceMethod(agent, name, () => {
        this.close();
        return real.call(agent);
      });
    }
  }

  /** @param {Json} [fields] */
  newRecord(fields) {
    const [cwd, mark] = [process.cwd(), process.env._WATCHDOGD_RUN];
    return new DiskRecord({ agent: this.id, store: this.store, cwd, mark, ...fields });
  }

  /** So that watchdogd leaves to this program whatever a crash left of the agent's last run. */
  noteResumed() {
    this.resumption = this.newRecord();
    if (this.resumption.save({ state: "resumed", runs: [] })) resumedAgents.set(this.id, this);
  }

  forgetResumed() {
    this.resumption?.remove();
    if (resumedAgents.get(this.id) === this) resumedAgents.delete(this.id);
  }

  close() {
    this.isClosed = true;
    this.forgetResumed();
    this.chain?.letGo();
  }

  /** @param {Prompt} prompt @param {SendOptions} [options] */
  async send(prompt, options) {
    this.chain?.letGo();
    if (this.chain?.resending) await this.chain.resending;
    const chain = new Chain(this, prompt, options ?? {});
    const run = await this.realSend(prompt, chain.listening()).catch(async (error) => {
      const isBlocked = resumedAgents.has(this.id) && /already has active run/.test(error?.message);
      if (!isBlocked || !(await askWatchdogs({ agent: this.id }))) throw error;
      return this.realSend(prompt, chain.listening());
    });
    this.forgetResumed();
    this.chain?.record?.remove();
    this.chain = undefined;
    const methods = ["stream", "wait", "cancel", "onDidChangeStatus"];
    if (!hasMethods(run, methods) || typeof run.id !== "string") {
      warnOnce("the runs of this SDK are of a shape that this file does not know");
    } else if (attempt(() => chain.begin(run))) {
      this.chain = chain;
      return chain.handle();
    }
    return run;
  }

  /** Cancels a run that a dead program left on this agent. @param {string} runId */
  async free(runId) {
    const { cwd, store } = this.options.local ?? {};
    const run = await this.sdk.Agent.getRun(runId, { runtime: "local", cwd, store });
    await run.cancel();
  }
}

/** @param {any} object @param {string[]} names */
function hasMethods(object, names) {
  return names.every((name) => typeof object?.[name] === "function");
}

/**
 * Nothing for a cloud agent, or for a store of the program's own making.
 * @param {Sdk} sdk @param {any} agent @param {Partial<AgentOptions>} options
 */
function storeOf(sdk, agent, options) {
  if (options.cloud || agent.agentId.startsWith("bc-")) return undefined;
  const store = options.local?.store ??
    agent.platform?.store?.localStore ?? {
      stateRoot: sdk.getDefaultSdkStateRoot(options.local?.cwd ?? process.cwd()),
    };
  if (store.stateRoot) return path.resolve(store.stateRoot, "index.db");
  return store.rootDir ? path.resolve(store.rootDir) : undefined;
}

// ---------------------------------------------------------------------------------------------
// Orders. Each comes on a connection of its own, as one line of JSON, and gets one line back.

/** By the id that watchdogd's ledger gave the order. @type {Map<number, Json>} */
const outcomes = new Map();
const DONE = { outcome: "done" };
/** @param {string} reason */
const calledOff = (reason) => ({ outcome: "called_off", reason });
const NOT_OURS = calledOff("The run's program no longer has it in hand.");

/** @type {Record<string, (order: Json) => Promise<Json>>} */
const ORDERS = {
  async cancel({ run, pulses, hold }) {
    const chain = liveChains.get(run);
    if (!chain) return NOT_OURS;
    if (pulses !== null && pulses !== chain.pulses)
      return calledOff("The run woke up, so it was left alone.");
    await (hold === true ? chain.interrupt() : chain.cancel());
    return DONE;
  },

  async resend({ run, prompt, repeat }) {
    const chain = liveChains.get(run);
    if (chain?.state !== "held" || chain.resending) return NOT_OURS;
    if (typeof prompt !== "string") throw new Error("the order has no prompt");
    const starting = chain.resend(prompt, repeat === true);
    const tooLate = setTimeout(() => chain.letGo(), RESEND_STARTS_WITHIN).unref();
    chain.resending = within(starting, RESEND_STARTS_WITHIN).then(
      () => (chain.resending = undefined),
    );
    const resent = await starting.finally(() => clearTimeout(tooLate));
    return resent ? { ...DONE, new_run: resent.id } : NOT_OURS;
  },

  async nudge({ run, text }) {
    const chain = liveChains.get(run);
    if (chain?.state !== "running") return NOT_OURS;
    if (typeof text !== "string" || !chain.leg.run.steer) throw new Error("it cannot steer");
    const answer = await chain.leg.run.steer(text);
    return { ...DONE, reason: typeof answer === "string" ? answer : answer.outcome };
  },

  async free({ agent, run }) {
    const resumed = resumedAgents.get(agent);
    if (!resumed || liveChains.has(run))
      return calledOff("The program no longer waits for the agent.");
    await resumed.free(run);
    return DONE;
  },
};

/** @param {Json} order @returns {Promise<Json>} */
async function answer(order) {
  const { order: name, id, expires } = order;
  if (name === "state") {
    const runs = [...liveChains].map(([run, { state, pulses, activeAt, leg }]) => {
      const orders = Object.keys(ORDERS).filter((each) => each !== "nudge" || leg.run.steer);
      return [run, { state, pulses, active_at: activeAt / SECOND, orders }];
    });
    return { runs: Object.fromEntries(runs) };
  }
  const isKnown = name === "settle" || Object.hasOwn(ORDERS, name);
  if (!isKnown || !Number.isInteger(id))
    return { outcome: "failed", reason: "it does not know the order" };
  // `settle` asks what became of an order, and makes sure that one still on its way does nothing.
  if (!outcomes.has(id) && (name === "settle" || !(Date.now() < expires * SECOND))) {
    remember(outcomes, id, calledOff("The order did not reach the program in time."));
  }
  if (!outcomes.has(id)) {
    remember(outcomes, id, { outcome: "under_way" });
    const failed = (/** @type {any} */ error) => ({
      outcome: "failed",
      reason: String(error?.message),
    });
    remember(outcomes, id, await ORDERS[name](order).catch(failed));
  }
  return outcomes.get(id) ?? NOT_OURS;
}

/** @param {Socket} socket */
function takeOrder(socket) {
  socket.unref().on("error", () => {});
  readLines(socket, (order) => {
    answer(order).then(
      (reply) => socket.end(`${JSON.stringify({ protocol: PROTOCOL, ...reply })}\n`),
      () => socket.destroy(),
    );
  });
}

// ---------------------------------------------------------------------------------------------
// Getting into the SDK

/** Attaches the agents that this SDK makes from now on. @param {Sdk} sdk @returns {Sdk} */
function attach(sdk) {
  try {
    const { Agent } = sdk;
    if (!hasMethods(Agent, ["create", "resume", "getRun"]))
      throw new Error("it has no Agent as we know it");
    if (Reflect.has(Agent, Symbol.for(HOOK))) return sdk;
    Object.defineProperty(Agent, Symbol.for(HOOK), { value: true });
    wrapMakers(sdk);
    wrapLookups(sdk);
    unrefShellTimers();
    keepOutOfAgentsCommands();
  } catch (error) {
    warnOnce("this SDK is of a shape that this file does not know", error);
  }
  return sdk;
}

/** @param {Sdk} sdk */
function wrapMakers(sdk) {
  for (const name of /** @type {const} */ (["create", "resume"])) {
    const real = sdk.Agent[name];
    replaceMethod(sdk.Agent, name, async (/** @type {any[]} */ ...given) => {
      const agent = await Reflect.apply(real, sdk.Agent, given);
      try {
        const options = given[name === "create" ? 0 : 1] ?? {};
        const store = storeOf(sdk, agent, options);
        const attached = store ? new AttachedAgent(sdk, agent, options, store) : undefined;
        if (name === "resume") attached?.noteResumed();
      } catch (error) {
        warnOnce("the agents of this SDK are of a shape that this file does not know", error);
      }
      return agent;
    });
  }
}

/** A run that is looked up by the id that the program has is the whole chain. @param {Sdk} sdk */
function wrapLookups({ Agent }) {
  const { getRun, listRuns, cancelRun } = Agent;
  /** @param {Run} stored @param {any} where */
  function asChain(stored, where) {
    const altered = alteredChains.get(stored?.id);
    if (altered) return altered.handle((run) => getRun.call(Agent, run.id, where));
    if (liveChains.has(stored?.id)) {
      const cancel = stored.cancel.bind(stored);
      replaceMethod(stored, "cancel", () => alteredChains.get(stored.id)?.cancel() ?? cancel());
    }
    return stored;
  }

  /** @type {Pick<Sdk["Agent"], "getRun" | "listRuns" | "cancelRun">} */
  const wrapped = {
    getRun: async (id, where) => asChain(await getRun.call(Agent, id, where), where),
    async listRuns(agentId, where) {
      const page = await listRuns.call(Agent, agentId, where);
      return page?.items ? { ...page, items: page.items.map((run) => asChain(run, where)) } : page;
    },
    cancelRun: (id, where) => alteredChains.get(id)?.cancel() ?? cancelRun.call(Agent, id, where),
  };
  for (const [name, method] of Object.entries(wrapped)) {
    if (hasMethods(Agent, [name])) replaceMethod(Agent, name, method);
  }
}

/** Whether our caller is the SDK itself, and not a callback of the program that the SDK has called. */
function isCalledBySdk() {
  const frames = String(new Error().stack).split("\n").slice(1);
  const caller = frames.find((frame) => !frame.includes(__filename) && !/[ (]node:/.test(frame));
  return SDK_FILE.test(caller ?? "");
}

/** SDK 1.0.35 leaves a day-long timer after a background shell, which keeps the program alive. */
function unrefShellTimers() {
  globalThis.setTimeout = new Proxy(setTimeout, {
    apply(real, self, given) {
      const timer = Reflect.apply(real, self, given);
      if (given[1] >= HOUR && isCalledBySdk()) timer?.unref?.();
      return timer;
    },
  });
}

/** @param {string} nodeOptions */
function withoutThisFile(nodeOptions) {
  const required = /(?:^|\s+)(?:--require|-r)[=\s]+("(?:\\.|[^"\\])*"|\S+)/g;
  return nodeOptions
    .replace(required, (flag, file) => {
      const named = file.startsWith('"') ? file.slice(1, -1).replace(/\\(.)/g, "$1") : file;
      return attempt(() => fs.realpathSync(named)) === __filename ? "" : flag;
    })
    .trim();
}

/** The program's own children inherit this file. The commands that an agent runs do not. */
function keepOutOfAgentsCommands() {
  const { prototype } = require("node:child_process").ChildProcess;
  const real = Reflect.get(prototype, "spawn");
  /** @this {unknown} @param {{ envPairs?: string[] }} options */
  function spawn(options) {
    const isAgents = options?.envPairs?.includes("CURSOR_AGENT=1") && !process.env.CURSOR_AGENT;
    if (options?.envPairs && (isAgents || isCalledBySdk())) {
      options.envPairs = options.envPairs.flatMap((pair) => {
        if (!pair.startsWith("NODE_OPTIONS=")) return pair;
        const others = withoutThisFile(pair.slice("NODE_OPTIONS=".length));
        return others ? `NODE_OPTIONS=${others}` : [];
      });
    }
    return real.call(this, options);
  }
  replaceMethod(prototype, "spawn", spawn);
}

/**
 * The SDK's module, with a last line that hands it to us.
 * It uses nothing from outside itself, since an older Node runs it in another thread.
 * @template {{ source?: any }} T @param {string} url @param {T} loaded @returns {T}
 */
function withHandOver(url, loaded) {
  if (!/@cursor\/sdk\/dist\/esm\/index\.js$/.test(url) || !loaded.source) return loaded;
  const handOver = `import * as watchdogdSdk from ${JSON.stringify(url)};
    globalThis[Symbol.for("watchdogd.attach")]?.(watchdogdSdk);`;
  return { ...loaded, source: `${Buffer.from(loaded.source)}\n${handOver}` };
}

/** @param {number} major @param {number} minor */
function nodeIsAtLeast(major, minor) {
  const [ownMajor, ownMinor] = process.versions.node.split(".").map(Number);
  return ownMajor > major || (ownMajor === major && ownMinor >= minor);
}

function watchForSdk() {
  const Module = require("node:module");
  const compile = Reflect.get(Module.prototype, "_compile");
  /** @this {{ exports: Sdk }} @param {any[]} given */
  function compileAndAttach(...given) {
    const result = compile.apply(this, given);
    if (/@cursor[\\/]sdk[\\/]dist[\\/]cjs[\\/]index\.js$/.test(given[1])) attach(this.exports);
    return result;
  }
  replaceMethod(Module.prototype, "_compile", compileAndAttach);

  const { isMainThread, parentPort } = require("node:worker_threads");
  // Before these versions, the quicker kind of hook breaks tsx and other users of the older kind.
  if (nodeIsAtLeast(25, 2) || (nodeIsAtLeast(24, 12) && !nodeIsAtLeast(25, 0))) {
    Module.registerHooks({ load: (url, context, next) => withHandOver(url, next(url, context)) });
  } else if (isMainThread || parentPort) {
    const hooks = `${withHandOver}
      export const load = async (url, context, next) => withHandOver(url, await next(url, context));`;
    Module.register(`data:text/javascript,${encodeURIComponent(hooks)}`);
  }
}

function start() {
  // A bridge that watchdogd itself has started.
  if (process.env._WATCHDOGD_WORKER) {
    process.env.NODE_OPTIONS = withoutThisFile(process.env.NODE_OPTIONS ?? "");
    return;
  }
  // The SDK does not run on an older Node.
  if (!nodeIsAtLeast(22, 13) || Reflect.has(globalThis, Symbol.for(HOOK))) return;
  Object.defineProperty(globalThis, Symbol.for(HOOK), { value: attach });
  watchForSdk();
}

attempt(start);

module.exports = { attach };
