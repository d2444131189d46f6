// Attaches a program of Cursor's agent SDK to watchdogd, with no change to the program's code:
//
//   NODE_OPTIONS="--require /path/to/attach.cjs" python agent.py      # or node agent.mjs
//   BUN_OPTIONS=--preload=/path/to/attach.cjs bun agent.ts
//
// It records which runs this process drives, and carries out watchdogd's orders on them. It decides
// nothing. With no watchdogd to talk to, the program behaves as if it were not attached.
//
// A program that bundles the SDK calls `attach(sdk)` itself, with the SDK's module.
// This file needs nothing but Node. It is built from the folder attach/ of watchdogd's source,
// which has the comments.
"use strict";
var __create = Object.create;
var __defProp = Object.defineProperty;
var __getOwnPropDesc = Object.getOwnPropertyDescriptor;
var __getOwnPropNames = Object.getOwnPropertyNames;
var __getProtoOf = Object.getPrototypeOf;
var __hasOwnProp = Object.prototype.hasOwnProperty;
var __export = (target, all) => {
  for (var name in all)
    __defProp(target, name, { get: all[name], enumerable: true });
};
var __copyProps = (to, from, except, desc) => {
  if (from && typeof from === "object" || typeof from === "function") {
    for (let key of __getOwnPropNames(from))
      if (!__hasOwnProp.call(to, key) && key !== except)
        __defProp(to, key, { get: () => from[key], enumerable: !(desc = __getOwnPropDesc(from, key)) || desc.enumerable });
  }
  return to;
};
var __toESM = (mod, isNodeMode, target) => (target = mod != null ? __create(__getProtoOf(mod)) : {}, __copyProps(
  // If the importer is in node compatibility mode or this is not an ESM
  // file that has been converted to a CommonJS file using a Babel-
  // compatible transform (i.e. "__esModule" has not been set), then set
  // "default" to the CommonJS "module.exports" for node compatibility.
  isNodeMode || !mod || !mod.__esModule ? __defProp(target, "default", { value: mod, enumerable: true }) : target,
  mod
));
var __toCommonJS = (mod) => __copyProps(__defProp({}, "__esModule", { value: true }), mod);

// attach/main.ts
var main_exports = {};
__export(main_exports, {
  attach: () => attach2
});
module.exports = __toCommonJS(main_exports);

// attach/loaders/bun.ts
var import_node_fs = __toESM(require("node:fs"));

// attach/loaders/hand_over.ts
function withHandOver(url, loaded) {
  if (!/@cursor\/sdk\/dist\/(esm|bundled)\/index\.js$/.test(url) || !loaded.source) return loaded;
  const handOver = `import * as watchdogdSdk from ${JSON.stringify(url)};
    globalThis[Symbol.for("watchdogd.attach")]?.(watchdogdSdk, import.meta.url);`;
  return {
    ...loaded,
    source: Buffer.concat([Buffer.from(loaded.source), Buffer.from(`
${handOver}`)])
  };
}

// attach/loaders/bun.ts
var MAIN_FILE = /@cursor\/sdk\/dist\/bundled\/index\.js$/;
function watchForSdkInBun() {
  const load = ({ path: path7 }) => ({
    contents: String(withHandOver(path7, { source: import_node_fs.default.readFileSync(path7) }).source),
    loader: "js"
  });
  Bun.plugin({
    name: "watchdogd",
    setup: (build) => build.onLoad({ filter: MAIN_FILE }, load)
  });
}

// attach/loaders/node.ts
var import_node_module = __toESM(require("node:module"));

// attach/util.ts
var import_node_fs2 = __toESM(require("node:fs"));
var SECOND = 1e3;
var HOUR = 3600 * SECOND;
var PATIENCE = 5 * SECOND;
function nodeCrypto() {
  return require("node:crypto");
}
function quietly(step) {
  try {
    return step();
  } catch {
    return void 0;
  }
}
function within(promise, ms) {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms);
    const done = () => resolve(clearTimeout(timer));
    promise.then(done, done);
  });
}
function remember(map, key, value, limit) {
  map.set(key, value);
  if (map.size > limit) map.delete(map.keys().next().value);
}
function replaceMethod(object, name, value) {
  Object.defineProperty(object, name, { value, configurable: true, writable: true });
}
function hasMethods(object, names) {
  return names.every((name) => typeof (object == null ? void 0 : object[name]) === "function");
}
function isPromise(value) {
  return typeof (value == null ? void 0 : value.then) === "function";
}
function lineReader(hear2) {
  const decoder = new TextDecoder();
  let rest = "";
  return (bytes) => {
    const text = typeof bytes === "string" ? bytes : decoder.decode(bytes, { stream: true });
    const lines = text.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    lines.forEach((line) => hear2(line));
  };
}
function parsed(text) {
  return quietly(() => JSON.parse(text)) ?? {};
}
function inodeOf(path7) {
  return quietly(() => import_node_fs2.default.statSync(path7).ino);
}

// attach/loaders/node.ts
function isNodeAtLeast(major, minor) {
  const [ownMajor, ownMinor] = process.versions.node.split(".").map(Number);
  return ownMajor > major || ownMajor === major && ownMinor >= minor;
}
function watchForSdk(attach3) {
  watchRequire(attach3);
  watchImport();
}
function watchRequire(attach3) {
  const compile = Reflect.get(import_node_module.default.prototype, "_compile");
  function compileAndAttach(...given) {
    const result = compile.apply(this, given);
    const file = given[1];
    if (/@cursor[\\/]sdk[\\/]dist[\\/]cjs[\\/]index\.js$/.test(file)) attach3(this.exports, file);
    return result;
  }
  replaceMethod(import_node_module.default.prototype, "_compile", compileAndAttach);
}
function watchImport() {
  if (isNodeAtLeast(25, 2) || isNodeAtLeast(24, 12) && !isNodeAtLeast(25, 0)) {
    import_node_module.default.registerHooks({ load: (url, context, next) => withHandOver(url, next(url, context)) });
  } else if (!isThreadOfHooks()) {
    const hooks = `const withHandOver = ${withHandOver};
      export const load = async (url, context, next) => withHandOver(url, await next(url, context));`;
    import_node_module.default.register(`data:text/javascript,${encodeURIComponent(hooks)}`);
  }
}
function isThreadOfHooks() {
  const { isMainThread, parentPort } = require("node:worker_threads");
  return !isMainThread && !parentPort;
}

// attach/loaders/runtime.ts
function runtime() {
  var _a;
  if (process.versions.bun) return "bun";
  const isNode = ((_a = process.release) == null ? void 0 : _a.name) === "node" && Boolean(process.versions.v8);
  return isNode && !process.versions.deno && !("Deno" in globalThis) ? "node" : "unknown";
}

// attach/loaders/this_file.ts
var import_node_fs3 = __toESM(require("node:fs"));
var SDK_FILE = /@cursor[\\/]sdk[\\/]dist[\\/]/;
var THIS_FILE = typeof __filename === "string" ? __filename : "\0";
function withoutThisFile(nodeOptions) {
  const required = /(?:^|\s+)(?:--require|--preload|-r)[=\s]+("(?:\\.|[^"\\])*"|\S+)/g;
  const quotedForBun = /(?:^|\s+)"--preload=([^"]*)"/g;
  return nodeOptions.replace(quotedForBun, (flag, file) => isThisFile(file) ? "" : flag).replace(required, (flag, file) => {
    const named = file.startsWith('"') ? file.slice(1, -1).replace(/\\(.)/g, "$1") : file;
    return isThisFile(named) ? "" : flag;
  }).trim();
}
function isThisFile(file) {
  return quietly(() => import_node_fs3.default.realpathSync(file)) === THIS_FILE;
}
function isCalledBySdk() {
  var _a;
  const isOthers = (file) => file && file !== THIS_FILE && !file.startsWith("node:");
  return SDK_FILE.test(((_a = quietly(filesOnStack)) == null ? void 0 : _a.find(isOthers)) ?? "");
}
function filesOnStack() {
  const { stackTraceLimit, prepareStackTrace } = Error;
  Error.stackTraceLimit = 20;
  Error.prepareStackTrace = (_, sites) => sites.map((site) => site.getFileName() ?? "");
  try {
    return new Error().stack;
  } finally {
    Object.assign(Error, { stackTraceLimit, prepareStackTrace });
  }
}

// attach/protocol/host.ts
var import_node_fs6 = __toESM(require("node:fs"));

// attach/jobs/registry.ts
var ENDED_RUNS_KEPT = 2e4;
var liveByRun = /* @__PURE__ */ new Map();
var liveByAgent = /* @__PURE__ */ new Map();
var endedByRun = /* @__PURE__ */ new Map();
function register(job, runId) {
  liveByRun.set(runId, job);
  const jobs = jobsOf(job.agent.id);
  if (!jobs.includes(job)) liveByAgent.set(job.agent.id, [...jobs, job]);
}
function unregister(job, isAsInStore) {
  for (const { runId } of job.story.chapters) {
    liveByRun.delete(runId);
    if (!isAsInStore) remember(endedByRun, runId, job.story, ENDED_RUNS_KEPT);
  }
  const others = jobsOf(job.agent.id).filter((each) => each !== job);
  if (others.length) liveByAgent.set(job.agent.id, others);
  else liveByAgent.delete(job.agent.id);
}
function liveJobs() {
  return [...liveByAgent.values()].flat();
}
function jobsOf(agentId) {
  return liveByAgent.get(agentId) ?? [];
}
function jobOf(runId) {
  return liveByRun.get(runId);
}
function storyOf(runId) {
  var _a;
  return ((_a = liveByRun.get(runId)) == null ? void 0 : _a.story) ?? endedByRun.get(runId);
}

// attach/sdk/bridge.ts
var import_node_async_hooks = require("node:async_hooks");
var import_node_diagnostics_channel = require("node:diagnostics_channel");

// attach/system.ts
var import_node_fs4 = __toESM(require("node:fs"));
var import_node_path = __toESM(require("node:path"));
var USES_PROC = process.platform === "linux" && !process.env._WATCHDOGD_PORTABLE;
var LONGEST_SOCKET_PATH = 99;
function statOf(pid) {
  if (!USES_PROC) return void 0;
  return quietly(() => {
    const stat = import_node_fs4.default.readFileSync(`/proc/${pid}/stat`, "latin1");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return fields.map(Number);
  });
}
function startTicks(pid) {
  var _a;
  return (_a = statOf(pid)) == null ? void 0 : _a[19];
}
function ancestor(skipped) {
  var _a, _b;
  for (let pid = (_a = statOf("self")) == null ? void 0 : _a[1]; pid; pid = (_b = statOf(pid)) == null ? void 0 : _b[1]) {
    const command = quietly(() => import_node_fs4.default.readFileSync(`/proc/${pid}/cmdline`, "latin1")) ?? "";
    if (!skipped.test(command)) return { pid, ticks: startTicks(pid) };
  }
  return void 0;
}
function socketPath(folder, name) {
  const direct = import_node_path.default.join(folder, name);
  if (Buffer.byteLength(direct) <= LONGEST_SOCKET_PATH) return { path: direct, release() {
  } };
  if (USES_PROC) {
    const descriptor = import_node_fs4.default.openSync(folder, "r");
    return { path: `/proc/self/fd/${descriptor}/${name}`, release: () => import_node_fs4.default.closeSync(descriptor) };
  }
  const shortcut = import_node_fs4.default.mkdtempSync("/tmp/watchdogd-");
  import_node_fs4.default.symlinkSync(folder, `${shortcut}/to`);
  return {
    path: `${shortcut}/to/${name}`,
    release: () => import_node_fs4.default.rmSync(shortcut, { recursive: true })
  };
}

// attach/sdk/bridge.ts
var IS_BRIDGE = /[\\/]cursor-sdk-bridge(\.js)?$/.test(process.argv[1] ?? "");
var PYTHON = IS_BRIDGE ? ancestor(/\/cursor-sdk-bridge\0/) : void 0;
var server;
function onClientClosed(hear2) {
  (0, import_node_diagnostics_channel.subscribe)("http.server.response.finish", (message) => {
    var _a;
    const { request, response, server: own } = message;
    if (!((_a = request.url) == null ? void 0 : _a.startsWith("/sdk.v1."))) return;
    server = own;
    if (request.url.endsWith("/Shutdown") && response.statusCode === 200) quietly(hear2);
  });
}
function isBridgeShuttingDown() {
  return (server == null ? void 0 : server.listening) === false;
}
var answering = new import_node_async_hooks.AsyncLocalStorage();
function watchCallers() {
  (0, import_node_diagnostics_channel.subscribe)(
    "http.server.request.start",
    (message) => answering.enterWith(message.response)
  );
}
function onCallerGone(hear2) {
  const response = answering.getStore();
  if (response == null ? void 0 : response.destroyed) queueMicrotask(hear2);
  else response == null ? void 0 : response.once("close", hear2);
}

// attach/protocol/folder.ts
var import_node_fs5 = __toESM(require("node:fs"));
var import_node_net = __toESM(require("node:net"));
var import_node_os = __toESM(require("node:os"));
var import_node_path2 = __toESM(require("node:path"));
var PROTOCOL = 1;
var FOLDER = findFolder();
function findFolder() {
  const { WATCHDOGD_STATE_DIR: named, XDG_STATE_HOME: xdg } = process.env;
  const home = quietly(() => import_node_os.default.homedir()) ?? "/";
  const base = xdg && import_node_path2.default.isAbsolute(xdg) ? xdg : import_node_path2.default.join(home, ".local/state");
  const state = named ? named.replace(/^~(?=\/|$)/, home) : import_node_path2.default.join(base, "watchdogd");
  return quietly(() => import_node_path2.default.resolve(state, "attached")) ?? "/";
}
var ownName = "";
var listening;
var takeConnection = (socket) => socket.destroy();
function socketTakes(take) {
  takeConnection = take;
}
function connectTo(name) {
  const { path: path7, release } = socketPath(FOLDER, name);
  const socket = import_node_net.default.connect(path7);
  const releaseOnce = () => {
    socket.off("connect", releaseOnce).off("close", releaseOnce);
    quietly(release);
  };
  return socket.on("connect", releaseOnce).on("close", releaseOnce);
}
function listen() {
  var _a;
  import_node_fs5.default.mkdirSync(FOLDER, { recursive: true, mode: 448 });
  if (import_node_fs5.default.statSync(FOLDER).uid !== ((_a = process.geteuid) == null ? void 0 : _a.call(process))) throw new Error("it is another user's");
  import_node_fs5.default.chmodSync(FOLDER, 448);
  if (!ownName) {
    ownName = `program-${nodeCrypto().randomBytes(6).toString("hex")}`;
    process.on("exit", () => quietly(removeSocketUnlessNeeded));
  }
  listening == null ? void 0 : listening.server.close();
  const { path: path7, release } = socketPath(FOLDER, `${ownName}.new`);
  const server2 = import_node_net.default.createServer(takeConnection);
  server2.on("error", () => {
  }).listen({ path: path7, exclusive: true });
  server2.unref();
  release();
  import_node_fs5.default.renameSync(pathOf("new"), pathOf("sock"));
  listening = { server: server2, inode: import_node_fs5.default.statSync(pathOf("sock")).ino };
}
function mendSocket() {
  const inode = inodeOf(pathOf("sock"));
  if (!ownName || inode === (listening == null ? void 0 : listening.inode)) return;
  if (inode === void 0) return listen();
  const call = connectTo(`${ownName}.sock`).unref();
  call.on("connect", () => call.destroy()).on("error", () => quietly(listen));
}
function hasFile(suffix) {
  return Boolean(ownName) && import_node_fs5.default.existsSync(pathOf(suffix));
}
function removeSocketUnlessNeeded() {
  const isOurRecord = (name) => name.startsWith(`${ownName}.`) && name.endsWith(".json");
  if (!import_node_fs5.default.readdirSync(FOLDER).some(isOurRecord)) removeFile("sock");
}
function pathOf(suffix) {
  return import_node_path2.default.join(FOLDER, `${ownName}.${suffix}`);
}
function writeFile(suffix, content) {
  try {
    if (!hasFile("sock")) listen();
    import_node_fs5.default.writeFileSync(pathOf(`${suffix}.new`), JSON.stringify(content), { mode: 384 });
    import_node_fs5.default.renameSync(pathOf(`${suffix}.new`), pathOf(suffix));
  } catch (error) {
    removeFile(`${suffix}.new`);
    removeFile(suffix);
    throw error;
  }
}
function removeFile(suffix) {
  if (ownName) quietly(() => import_node_fs5.default.unlinkSync(pathOf(suffix)));
}
function onMessage(socket, hear2) {
  socket.on(
    "data",
    lineReader((line) => hear2(parsed(line)))
  );
}
function asLine(message) {
  return `${JSON.stringify({ protocol: PROTOCOL, ...message })}
`;
}

// attach/protocol/host.ts
var FILE = "host";
var servers = /* @__PURE__ */ new Map();
var warnings = /* @__PURE__ */ new Set();
var isAnnounced = false;
var hasPrinted = false;
function thisProcess() {
  const [cwd, mark] = [process.cwd(), process.env._WATCHDOGD_RUN];
  return { protocol: PROTOCOL, pid: process.pid, ticks: startTicks("self"), cwd, mark };
}
function save(fields = {}) {
  if (!isAnnounced) process.on("exit", noteExit);
  isAnnounced = true;
  const known = { servers: [...servers.values()], warnings: [...warnings], python: PYTHON };
  quietly(
    () => writeFile(FILE, { ...thisProcess(), ...known, at: Date.now() / SECOND, ...fields })
  );
}
function announceHost() {
  if (!hasFile(FILE)) save();
}
function noteExit() {
  if (liveJobs().some((job) => job.isWanted)) return;
  if (servers.size || warnings.size) save({ exited: true });
  else removeFile(FILE);
}
function noteServer(child) {
  const { pid } = child;
  if (pid === void 0 || servers.has(child)) return;
  servers.set(child, { pid, ticks: startTicks(pid), at: Date.now() / SECOND });
  child.once("exit", () => servers.delete(child) && save());
  save();
}
function noteUnprotected(why) {
  if (warnings.has(why)) return;
  warnings.add(why);
  save();
}
var CAUSES = {
  ENOSPC: "the disk is full",
  EDQUOT: "the disk quota is used up",
  EROFS: "the file system is read-only",
  EACCES: "permission is denied"
};
function warn(what, error) {
  const why = error ? `${what} (${CAUSES[error.code] ?? error.code ?? error.message})` : what;
  noteUnprotected(why);
  if (hasPrinted) return;
  hasPrinted = true;
  quietly(() => import_node_fs6.default.writeSync(2, `watchdogd: ${why}; the program goes on unattached.
`));
}

// attach/sdk/spawning.ts
var import_node_child_process = require("node:child_process");
var listeners = [];
function aroundSpawn(listener) {
  if (listeners.push(listener) > 1) return;
  const real = Reflect.get(import_node_child_process.ChildProcess.prototype, "spawn");
  function spawn(options) {
    for (const each of listeners) quietly(() => {
      var _a;
      return (_a = each.before) == null ? void 0 : _a.call(each, options);
    });
    const result = real.call(this, options);
    for (const each of listeners) quietly(() => {
      var _a;
      return (_a = each.after) == null ? void 0 : _a.call(each, this, options);
    });
    return result;
  }
  replaceMethod(import_node_child_process.ChildProcess.prototype, "spawn", spawn);
}
function isMarked(options, variable, shape) {
  var _a, _b;
  const hasVariable = ((_a = options.envPairs) == null ? void 0 : _a.some((pair) => pair.startsWith(`${variable}=`))) ?? Boolean((_b = options.env) == null ? void 0 : _b[variable]);
  return hasVariable && (!process.env[variable] || shape && isCalledBySdk());
}
function isAgentsCommand(options) {
  return isMarked(
    options,
    "CURSOR_AGENT",
    Array.isArray(options.stdio) && options.stdio.length > 4
  );
}
function isHook(options) {
  var _a;
  return isMarked(options, "CURSOR_PROJECT_DIR", ((_a = options.args) == null ? void 0 : _a[1]) === "-lc");
}

// attach/in_flight/in_flight.ts
var import_node_async_hooks2 = require("node:async_hooks");

// attach/in_flight/connection.ts
var Connection = class _Connection {
  /** The SDK does not report its retries, and only its streams can tell. */
  static areWatched = false;
  openStreams = 0;
  isRetrying = false;
  /** False too where we cannot tell. */
  get isUp() {
    return !this.isRetrying && (this.openStreams > 0 || !_Connection.areWatched);
  }
  sdkReports(state) {
    this.isRetrying = state === "reconnecting";
  }
  /** Returns the function to call when it closes. */
  streamOpened() {
    this.openStreams++;
    return () => {
      this.openStreams--;
      this.isRetrying = true;
    };
  }
  /** A new stream is known to work only once something has come over it. */
  modelAnswered() {
    this.isRetrying = false;
  }
};

// attach/in_flight/in_flight.ts
var LATE_RESULTS_KEPT = 20;
var current = new import_node_async_hooks2.AsyncLocalStorage();
var lastId = 0;
function currentInFlight() {
  return current.getStore();
}
var InFlight = class {
  constructor(pulse) {
    this.pulse = pulse;
  }
  pulse;
  atWork = /* @__PURE__ */ new Set();
  /** Of the work that has ended, and whose call the run has not closed. */
  unclaimed = [];
  /** The command of each open shell call, by its id. */
  openShells = /* @__PURE__ */ new Map();
  connection = new Connection();
  refusesTools = false;
  during(send) {
    return current.run(this, send);
  }
  begin(fields) {
    const work = { ...fields, id: ++lastId, since: Date.now() };
    this.atWork.add(work);
    this.pulse();
    return { end: (result) => this.end(work, result), loseSight: () => work.isOutOfSight = true };
  }
  end(work, result) {
    if (!this.atWork.delete(work)) return;
    this.pulse();
    const command = this.commandOf(work);
    if (result === void 0 || work.kind === "shell" && !command) return;
    const late = { work: command ? { ...work, name: `shell ${command}` } : work, result };
    this.unclaimed = [...this.unclaimed, late].slice(-LATE_RESULTS_KEPT);
  }
  watchedCallback(name, callback) {
    if (!callback) return void 0;
    return (given) => {
      const returned = callback(given);
      if (!isPromise(returned)) return returned;
      const { end } = this.begin({ kind: "callback", name });
      return Promise.resolve(returned).finally(() => end());
    };
  }
  callOpened(id, call) {
    var _a;
    if (call.type === "shell") this.openShells.set(id, ((_a = call.args) == null ? void 0 : _a.command) ?? "");
  }
  /** The model has the call's result. A shell that is still running has gone to the background. */
  callClosed(id, call) {
    var _a;
    this.openShells.delete(id);
    const command = call.type === "shell" ? (_a = call.args) == null ? void 0 : _a.command : void 0;
    const isOfCall = (work) => {
      var _a2;
      return work.callId ? work.callId === id : work.name === ((_a2 = call.args) == null ? void 0 : _a2.toolName) || runs(work, command);
    };
    for (const work of this.atWork) {
      if (runs(work, command) || work.isOutOfSight && isOfCall(work)) this.atWork.delete(work);
    }
    this.unclaimed = this.unclaimed.filter(({ work }) => !isOfCall(work));
  }
  commandOf(shell) {
    return [...this.openShells.values()].find((command) => runs(shell, command));
  }
  /** With no shell call open, any command that is left is in the background, and the model knows. */
  get work() {
    return [...this.atWork].filter((work) => work.kind !== "shell" || this.openShells.size > 0);
  }
  /** What the model never saw. */
  get lateResults() {
    return this.unclaimed;
  }
  /** For a try that another has replaced: its custom tools are not begun any more. */
  refuseTools() {
    this.refusesTools = true;
  }
  /** A connection that was opened during the send may keep this object for long. */
  forget() {
    this.atWork.clear();
    this.openShells.clear();
    this.unclaimed = [];
  }
};
function runs(work, command) {
  var _a;
  return Boolean(command && ((_a = work.args) == null ? void 0 : _a.includes(command)));
}

// attach/in_flight/mcp.ts
var GREETS_A_SERVER = /^\{.*"method":"initialize"/;
var BEGINS_OR_ENDS_A_CALL = /"(tools\/call|notifications\/cancelled)"/;
var Calls = class {
  open = /* @__PURE__ */ new Map();
  get areOpen() {
    return this.open.size > 0;
  }
  sent(text) {
    var _a;
    if (typeof text !== "string" || !BEGINS_OR_ENDS_A_CALL.test(text)) return;
    const { id, method, params } = parsed(text);
    if (method === "notifications/cancelled") (_a = this.open.get(params.requestId)) == null ? void 0 : _a.loseSight();
    const inFlight = method === "tools/call" ? currentInFlight() : void 0;
    if (inFlight) this.open.set(id, inFlight.begin({ kind: "tool", name: String(params.name) }));
  }
  received(line) {
    var _a;
    const { id, method, result, error } = this.areOpen ? parsed(line) : {};
    if (method !== void 0) return;
    (_a = this.open.get(id)) == null ? void 0 : _a.end(result ?? error);
    this.open.delete(id);
  }
  /** What a server has begun may go on, although its connection or its process has ended. */
  cutOff() {
    this.open.forEach((call) => call.loseSight());
    this.open.clear();
  }
};
function watchMcpCalls() {
  aroundSpawn({ after: (child) => (currentInFlight() || isCalledBySdk()) && watchPipes(child) });
  if (typeof fetch === "function") watchFetch();
}
function watchPipes(child) {
  const { stdin, stdout } = child;
  if (!stdin || !stdout) return;
  const [calls, write, emit] = [new Calls(), stdin.write, stdout.emit];
  let isFirstWrite = true;
  let read;
  replaceMethod(stdin, "write", (...given) => {
    if (!calls.areOpen) read = lineReader((line) => calls.received(line));
    if (isFirstWrite && GREETS_A_SERVER.test(String(given[0]))) noteServer(child);
    isFirstWrite = false;
    quietly(() => calls.sent(given[0]));
    return Reflect.apply(write, stdin, given);
  });
  replaceMethod(stdout, "emit", (...given) => {
    if (given[0] === "data" && calls.areOpen) quietly(() => read == null ? void 0 : read(given[1]));
    return Reflect.apply(emit, stdout, given);
  });
  child.once("exit", () => calls.cutOff());
}
function watchFetch() {
  globalThis.fetch = new Proxy(fetch, {
    apply(real, self, given) {
      const calls = new Calls();
      if (currentInFlight()) quietly(() => {
        var _a;
        return calls.sent((_a = given[1]) == null ? void 0 : _a.body);
      });
      const answer2 = Reflect.apply(real, self, given);
      if (calls.areOpen) {
        const over = () => calls.cutOff();
        answer2.then((response) => readAnswer(response.clone(), calls)).then(over, over);
      }
      return answer2;
    }
  });
}
async function readAnswer(response, calls) {
  var _a;
  if (!((_a = response.headers.get("content-type")) == null ? void 0 : _a.includes("event-stream"))) {
    return calls.received(await response.text());
  }
  const read = lineReader((line) => calls.received(line.replace(/^data:/, "")));
  for await (const bytes of response.body) {
    read(bytes);
    if (!calls.areOpen) return;
  }
}

// attach/in_flight/processes.ts
function watchProcesses() {
  aroundSpawn({
    after(child, options) {
      const inFlight = currentInFlight();
      if (!inFlight || child.pid === void 0) return;
      if (isHook(options)) {
        const { end } = inFlight.begin({ kind: "hook", name: "hook" });
        child.once("exit", () => end());
      } else if (isAgentsCommand(options)) {
        const { end } = inFlight.begin({
          kind: "shell",
          name: "shell",
          args: argumentsOf(child, options),
          stop: () => process.kill(-child.pid)
        });
        child.once(
          "exit",
          (status, signal) => end(signal ? `It was ended by ${signal}.` : `It exited with status ${status}.`)
        );
      }
    }
  });
}
function argumentsOf(child, options) {
  const args = [...options.args ?? []];
  const pipe = child.stdio[5];
  for (const name of pipe ? ["write", "end"] : []) {
    const real = pipe[name];
    replaceMethod(pipe, name, (...given) => {
      if (given[0]) args.push(String(given[0]).replace(/\0$/, ""));
      return Reflect.apply(real, pipe, given);
    });
  }
  return args;
}

// attach/jobs/lost_time.ts
var TICK = SECOND;
var LATE_BY = 2 * SECOND;
var lastTickAt = Date.now();
var wokeAt = 0;
function watchForLostTime() {
  lastTickAt = Date.now();
  setInterval(countLostTime, TICK).unref();
}
function countLostTime() {
  const [from, until] = [lastTickAt, lastTickAt = Date.now()];
  if (until - from <= TICK + LATE_BY) return;
  wokeAt = until;
  for (const job of liveJobs()) job.loseTime(from, until);
}
function hasJustWoken() {
  countLostTime();
  return Date.now() < wokeAt + TICK;
}

// attach/jobs/start.ts
var import_node_async_hooks4 = require("node:async_hooks");
var import_node_path3 = __toESM(require("node:path"));

// attach/protocol/ask.ts
var import_node_fs7 = __toESM(require("node:fs"));
var RESTARTS_WAITED_FOR = 10;
async function askWatchdogs(question, asking = {}) {
  var _a, _b, _c;
  let wasHeard = false;
  let timesLost = 0;
  let mayReturnUntil = asking.isOwedAnAnswer ? performance.now() + PATIENCE : 0;
  while (!((_a = asking.signal) == null ? void 0 : _a.aborted)) {
    const names = quietly(() => import_node_fs7.default.readdirSync(FOLDER)) ?? [];
    const desks = names.filter((name) => /^watchdogd-\w+\.sock$/.test(name));
    const replies = await Promise.all(desks.map((name) => askOne(name, question, asking)));
    const reply = (kind) => replies.find((each) => each.kind === kind);
    wasHeard ||= replies.some(({ kind }) => kind !== "absent");
    if (reply("lost") && ++timesLost <= RESTARTS_WAITED_FOR)
      mayReturnUntil = performance.now() + PATIENCE;
    else if (reply("refused")) return { wasHeard, refusal: (_b = reply("refused")) == null ? void 0 : _b.why };
    if (performance.now() >= mayReturnUntil) {
      return { wasHeard, refusal: reply("pass") && "its policy does not resend this run" };
    }
    if (!((_c = asking.signal) == null ? void 0 : _c.aborted)) await new Promise((resolve) => setTimeout(resolve, 200));
  }
  return { wasHeard };
}
function askOne(name, question, { signal, onWait }) {
  return new Promise((resolve) => {
    let reply = { kind: "absent" };
    const socket = quietly(() => connectTo(name));
    if (!socket) return resolve(reply);
    const hangUp = () => void socket.destroy();
    const endWith = (last) => {
      reply = last;
      hangUp();
    };
    signal == null ? void 0 : signal.addEventListener("abort", hangUp);
    let secondsLeft = PATIENCE / SECOND;
    const countdown = setInterval(() => {
      if (--secondsLeft <= 0) endWith({ kind: "refused", why: "it has stopped answering" });
    }, SECOND);
    socket.on("connect", () => reply = { kind: "lost" }).write(asLine(question));
    onMessage(socket, ({ wait, until, why }) => {
      const hasReason = typeof why === "string";
      if (!(wait > 0)) return endWith(hasReason ? { kind: "refused", why } : { kind: "pass" });
      secondsLeft = Math.min(wait, 24 * HOUR / SECOND);
      if (hasReason) quietly(() => onWait == null ? void 0 : onWait(until, why));
    });
    socket.on("error", () => {
    });
    socket.on("close", () => {
      clearInterval(countdown);
      signal == null ? void 0 : signal.removeEventListener("abort", hangUp);
      resolve(reply);
    });
  });
}

// attach/protocol/record.ts
var ofEndedJobs = /* @__PURE__ */ new Map();
var ENDED_JOBS_KEPT = 1e4;
var recordsMade = 0;
var DiskRecord = class {
  file;
  fields;
  constructor({ id, store }, fields = {}, ending = "json") {
    this.file = `${++recordsMade}.${ending}`;
    this.fields = { ...thisProcess(), agent: id, store, ...fields };
  }
  get isThere() {
    return hasFile(this.file);
  }
  /** Returns whether it was saved. */
  save(fields) {
    try {
      writeFile(this.file, { ...this.fields, ...fields, at: Date.now() / SECOND });
      announceHost();
      return true;
    } catch (error) {
      warn(`cannot write to ${FOLDER}`, error);
      return false;
    }
  }
  keepUntilNextSend() {
    forgetEndedJob(this.fields.agent);
    remember(ofEndedJobs, this.fields.agent, this.file, ENDED_JOBS_KEPT);
  }
  remove() {
    removeFile(this.file);
    if (ofEndedJobs.get(this.fields.agent) === this.file) ofEndedJobs.delete(this.fields.agent);
  }
};
function hasEndedJob(agentId) {
  return ofEndedJobs.has(agentId);
}
function forgetEndedJob(agentId) {
  const file = ofEndedJobs.get(agentId);
  if (file) removeFile(file);
  ofEndedJobs.delete(agentId);
}

// attach/secrets.ts
var KEY_VARIABLE = /^(GROK_BUILD|CURSOR)_API_KEY$/i;
function apiKeys(agentKey) {
  const names = Object.keys(process.env).filter((name) => KEY_VARIABLE.test(name));
  return [agentKey, ...names.map((name) => process.env[name])].flatMap((key) => (key == null ? void 0 : key.trim()) || []);
}
function withoutKeys(text, keys) {
  return keys.reduce((cleaned2, key) => cleaned2.replaceAll(key, "[API key]"), text);
}

// attach/workarounds/shared_requests.ts
var import_node_async_hooks3 = require("node:async_hooks");
var SHARED = /\/(v1\/models|auth\/exchange_user_api_key)$/;
var abortedBy = new import_node_async_hooks3.AsyncLocalStorage();
function withAbortableRequests(signal, call) {
  return abortedBy.run(signal, call);
}
function makeSharedRequestsAbortable() {
  if (typeof fetch !== "function") return;
  globalThis.fetch = new Proxy(fetch, {
    apply(real, self, given) {
      const [[url, options], ours] = [given, abortedBy.getStore()];
      if (!ours || ours.aborted || !SHARED.test(String(url)))
        return Reflect.apply(real, self, given);
      const signal = (options == null ? void 0 : options.signal) ? AbortSignal.any([ours, options.signal]) : ours;
      return Reflect.apply(real, self, [url, { ...options, signal }]);
    }
  });
}

// attach/jobs/notices.ts
function waitingNotice(until, why) {
  return `watchdogd waits until ${new Date(Math.ceil(until) * SECOND).toISOString()}: ${why}.`;
}
function resentNotice(runId) {
  return `watchdogd resent the run, as ${runId}.`;
}
var GAVE_UP_CODE = "watchdogd_gave_up";
function gaveUpNotice(why) {
  return `watchdogd gave up: ${why}.`;
}
var CUT_SHORT = Object.freeze({
  status: "error",
  error: "watchdogd closed this call: its run stopped before the result came."
});

// attach/jobs/start.ts
var RECORDED_AFTER = SECOND;
var PYTHON_WAITS_FOR = 60 * SECOND;
var ENDED_STARTS_KEPT = 100;
var live = /* @__PURE__ */ new Set();
var endedRecords = [];
var withdrawsAtExit = false;
function watchedStart(call) {
  return new Promise((resolve, reject) => new Start(call, resolve, reject).begin());
}
function recordedStarts() {
  return [...live].filter((start2) => start2.isRecorded);
}
function startOf(tryId) {
  return recordedStarts().find((start2) => start2.latest.id === tryId);
}
function giveUpStarts(agentId) {
  for (const start2 of live) if (start2.call.agentId === agentId) start2.stopWaiting();
}
var Start = class {
  constructor(call, resolve, reject) {
    this.call = call;
    this.resolve = resolve;
    this.reject = reject;
  }
  call;
  resolve;
  reject;
  state = "running";
  tries = [];
  inContext = import_node_async_hooks4.AsyncLocalStorage.snapshot();
  record;
  asking;
  /** Of the latest try. */
  making;
  requests;
  mayBeRepeated = true;
  /** What the program gets if there is no other try. */
  error;
  get latest() {
    return this.tries[this.tries.length - 1];
  }
  get pulses() {
    var _a;
    return ((_a = this.call.job) == null ? void 0 : _a.pulses) ?? 0;
  }
  /** In seconds since the epoch. After that the real error would be lost to a timeout. */
  get callerWaitsUntil() {
    const hasDeadline = IS_BRIDGE && this.call.name !== "send";
    return hasDeadline ? this.tries[0].started_at + PYTHON_WAITS_FOR / SECOND : Infinity;
  }
  get isRecorded() {
    return this.record !== void 0;
  }
  begin() {
    live.add(this);
    const timer = setTimeout(() => this.state === "running" && this.save(), RECORDED_AFTER).unref();
    void this.makeTry().finally(() => clearTimeout(timer));
  }
  async makeTry() {
    const id = `start-${nodeCrypto().randomUUID()}`;
    const own = { id, status: "RUNNING", started_at: Date.now() / SECOND };
    const isAgain = this.tries.push(own) > 1;
    let result;
    try {
      const { signal } = this.requests = new AbortController();
      const making = withAbortableRequests(signal, () => this.call.make(isAgain));
      result = await (this.making = making);
    } catch (error) {
      if (own.status === "RUNNING") this.failed(error);
      return;
    }
    if (own.status !== "RUNNING") return void await this.call.discard(result).catch(() => {
    });
    this.endTry("FINISHED");
    this.end(this.tries.length > 1);
    this.resolve(result);
  }
  endTry(status, error) {
    const keys = apiKeys(this.call.options.apiKey);
    const message = error && withoutKeys(String(error.message), keys);
    Object.assign(this.latest, { status, ended_at: Date.now() / SECOND, error: message });
    this.error = error;
  }
  failed(error) {
    if (this.tries.length > 1 && isBlocked(error)) {
      this.endTry("ERROR", this.error);
      return this.passOn(true);
    }
    this.endTry("ERROR", error);
    if (isMistakeOfCaller(error)) this.passOn(this.tries.length > 1);
    else void this.waitForResend(false);
  }
  async waitForResend(isOwedAnAnswer) {
    const { id } = this.latest;
    this.state = "waiting";
    const { signal } = this.asking = new AbortController();
    const onWait = (until) => until > this.callerWaitsUntil && this.stopWaiting();
    if (this.save() && this.mayBeRepeated) {
      await askWatchdogs({ agent: this.tries[0].id, run: id }, { signal, isOwedAnAnswer, onWait });
    }
    if (id === this.latest.id) this.passOn(true);
  }
  passOn(keepsRecord) {
    if (this.state === "ended") return;
    this.end(keepsRecord);
    this.reject(this.error);
  }
  end(keepsRecord) {
    var _a, _b;
    this.state = "ended";
    live.delete(this);
    (_a = this.asking) == null ? void 0 : _a.abort();
    if (!keepsRecord) return (_b = this.record) == null ? void 0 : _b.remove();
    this.save();
    if (endedRecords.push(this.record) > ENDED_STARTS_KEPT) endedRecords.shift().remove();
  }
  save() {
    this.record ??= this.newRecord();
    const state = { running: "running", waiting: "held", ended: "passed_on" }[this.state];
    return this.record.save({ state, runs: this.tries.map(({ id }) => id), tries: this.tries });
  }
  newRecord() {
    const { name, options, agentId, resumes } = this.call;
    const agentName = options.name ?? agentId ?? resumes;
    if (!withdrawsAtExit) process.prependListener("exit", () => live.forEach((s) => s.withdraw()));
    withdrawsAtExit = true;
    this.inContext(() => onCallerGone(() => this.callerLeft()));
    const workspace = quietly(() => {
      var _a;
      return import_node_path3.default.resolve(((_a = options.local) == null ? void 0 : _a.cwd) ?? ".");
    });
    const fields = { call: name, workspace, agent_name: agentName, for_agent: agentId };
    return new DiskRecord({ id: this.tries[0].id, store: FOLDER }, fields, "start.json");
  }
  mendRecord() {
    var _a;
    if (!((_a = this.record) == null ? void 0 : _a.isThere)) this.save();
  }
  withdraw() {
    this.end(this.latest.status !== "RUNNING");
  }
  stopWaiting() {
    this.mayBeRepeated = false;
    if (this.state === "waiting") this.passOn(true);
  }
  /** A Python program has its own deadline for a call, and may by now have done the job otherwise. */
  callerLeft() {
    if (this.state === "running") {
      this.endTry("ERROR", new Error("The call timed out in its Python program, or that ended."));
      void this.abandon();
    }
    this.passOn(true);
  }
  async abandon() {
    var _a, _b, _c;
    await within(((_b = (_a = this.call).abandon) == null ? void 0 : _b.call(_a)) ?? Promise.resolve(), PATIENCE);
    (_c = this.requests) == null ? void 0 : _c.abort(new Error("The request timed out."));
    await within(this.making, SECOND);
  }
  // What watchdogd can order.
  /** Gives the latest try up. With no `why` it then waits for another, and otherwise it is over. */
  async interrupt(why) {
    if (this.latest.status === "RUNNING") {
      this.endTry("CANCELLED");
      const notice = gaveUpNotice(why ?? `${this.call.name} had hung`);
      this.error = Object.assign(new Error(notice), { code: GAVE_UP_CODE });
      await this.abandon();
    }
    if (why) this.passOn(true);
    else if (this.state === "running") void this.waitForResend(true);
  }
  /** Returns the id of the new try. */
  resend() {
    var _a;
    this.state = "running";
    (_a = this.asking) == null ? void 0 : _a.abort();
    void this.inContext(() => this.makeTry());
    if (this.state === "running") this.save();
    return this.latest.id;
  }
};
function isMistakeOfCaller(error) {
  const names = ["AgentBusyError", "AgentNotFoundError", "TypeError"];
  const isOfNetwork = (error == null ? void 0 : error.message) === "fetch failed";
  return names.includes(error == null ? void 0 : error.name) && !isOfNetwork || isBlocked(error);
}
function isBlocked(error) {
  return /already has active run/.test(error == null ? void 0 : error.message);
}

// attach/sdk/cancelling.ts
function placeOf({ local }) {
  return { cwd: local == null ? void 0 : local.cwd, store: local == null ? void 0 : local.store };
}
async function cancelById({ Agent }, runId, place) {
  const run = await Agent.getRun(runId, { runtime: "local", ...place });
  await run.cancel();
}

// attach/protocol/resumption.ts
var announced = /* @__PURE__ */ new Map();
var whenDropped = new FinalizationRegistry((each) => each.withdraw());
var withdrawsAtExit2 = false;
function resumptionOf(agentId) {
  return announced.get(agentId);
}
var Resumption = class {
  constructor(sdk, agent) {
    this.sdk = sdk;
    this.agentId = agent.id;
    this.record = new DiskRecord(agent);
    this.place = placeOf(agent.options);
    whenDropped.register(agent, this);
  }
  sdk;
  agentId;
  record;
  place;
  announce() {
    var _a;
    (_a = announced.get(this.agentId)) == null ? void 0 : _a.withdraw();
    if (!this.record.save({ state: "resumed", runs: [] })) return;
    announced.set(this.agentId, this);
    if (!withdrawsAtExit2)
      process.prependListener("exit", () => announced.forEach((each) => each.withdraw()));
    withdrawsAtExit2 = true;
  }
  withdraw() {
    this.record.remove();
    if (announced.get(this.agentId) === this) announced.delete(this.agentId);
  }
  /** Cancels a run that a dead program left on the agent. */
  free(runId) {
    return cancelById(this.sdk, runId, this.place);
  }
};

// attach/protocol/state.ts
var LONGEST_RESULT = 2e4;
function statesOfAll(orders) {
  const jobs = liveJobs().filter((job) => job.state !== "ended");
  const stores = new Set(jobs.map((job) => job.agent.store));
  const inodes = new Map([...stores].map((store) => [store, inodeOf(store)]));
  return Object.fromEntries([
    ...jobs.map((job) => [job.run.id, stateOf(job, orders, inodes.get(job.agent.store))]),
    ...recordedStarts().map((start2) => [start2.latest.id, stateOfStart(start2)])
  ]);
}
function stateOf(job, orders, storeInode) {
  return {
    state: job.isWaiting ? "held" : "running",
    pulses: job.pulses,
    active_at: job.activeAt / SECOND,
    checkpoint_at: job.checkpointAt,
    connected: job.isConnected,
    store_lost: storeInode !== job.agent.storeInode,
    orders: orders.filter((each) => each !== "nudge" || job.run.steer),
    in_flight: job.workInFlight.map(described),
    late_results: job.isWaiting ? lateResultsOf(job) : []
  };
}
function stateOfStart(start2) {
  var _a, _b;
  return {
    state: start2.state === "waiting" ? "held" : "running",
    pulses: start2.pulses,
    active_at: (((_a = start2.call.job) == null ? void 0 : _a.activeAt) ?? 0) / SECOND,
    orders: ["cancel", "resend"],
    in_flight: ((_b = start2.call.job) == null ? void 0 : _b.workInFlight.map(described)) ?? []
  };
}
function described({ id, kind, name, since, isOutOfSight }) {
  return { id, kind, name, since: since / SECOND, out_of_sight: isOutOfSight };
}
function lateResultsOf(job) {
  const from = job.tries.findLastIndex((each) => each.checkpointAt !== void 0);
  const late = job.tries.slice(Math.max(from, 0)).flatMap((each) => each.inFlight.lateResults);
  const keys = late.length ? apiKeys(job.agent.options.apiKey) : [];
  const cleaned2 = (text) => withoutKeys(text, keys).slice(0, LONGEST_RESULT);
  return late.map(({ work, result }) => ({
    name: cleaned2(work.name),
    result: cleaned2(quietly(() => textOf(result)) ?? "")
  }));
}
function textOf(result) {
  if (typeof result === "string") return result;
  if (!Array.isArray(result == null ? void 0 : result.content)) return JSON.stringify(result);
  const parts = result.content.map((part) => part.text ?? `(${part.type})`);
  return (result.isError ? "It failed: " : "") + parts.join("\n");
}

// attach/protocol/orders.ts
var OUTCOMES_KEPT = 1e3;
var outcomes = /* @__PURE__ */ new Map();
var DONE = { outcome: "done" };
var calledOff = (reason) => ({ outcome: "called_off", reason });
var NOT_AWAITED = calledOff("The run's program is no longer waiting for it.");
function awaitedJob(runId) {
  const job = jobOf(runId);
  return (job == null ? void 0 : job.run.id) === runId && job.state !== "ended" ? job : void 0;
}
var ORDERS = {
  /** With `hold` a resend is to follow. */
  async cancel({ run, pulses, hold, why }) {
    const job = awaitedJob(run) ?? startOf(run);
    if (!job) return NOT_AWAITED;
    if (pulses !== null && (pulses !== job.pulses || hasJustWoken())) {
      return calledOff("The run woke up, so it was left alone.");
    }
    await job.interrupt(hold === true ? void 0 : String(why ?? "it cancelled the run"));
    return DONE;
  },
  /** `beside` has the ids of the work in flight that the gate has seen, and allows. */
  async resend({ run, prompt, repeat, beside }) {
    const start2 = startOf(run);
    if ((start2 == null ? void 0 : start2.state) === "waiting") return { ...DONE, new_run: start2.resend() };
    const job = awaitedJob(run);
    if ((job == null ? void 0 : job.state) !== "waiting") return NOT_AWAITED;
    if (typeof prompt !== "string") throw new Error("the order has no prompt");
    if (Array.isArray(beside) && job.workInFlight.some(({ id }) => !beside.includes(id))) {
      return calledOff("The old run has just begun more work.");
    }
    const text = withoutKeys(prompt, apiKeys(job.agent.options.apiKey));
    const resent = await job.resend(text, repeat === true);
    return resent ? { ...DONE, new_run: resent.id } : NOT_AWAITED;
  },
  async nudge({ run, text }) {
    const job = awaitedJob(run);
    if ((job == null ? void 0 : job.state) !== "running") return NOT_AWAITED;
    if (typeof text !== "string" || !job.run.steer) throw new Error("it cannot steer");
    const answer2 = await job.run.steer(text);
    return { ...DONE, reason: typeof answer2 === "string" ? answer2 : answer2.outcome };
  },
  async probe({ run, seconds }) {
    const job = awaitedJob(run);
    if ((job == null ? void 0 : job.state) !== "waiting") return NOT_AWAITED;
    if (!job.agent.probe || !(seconds > 0)) throw new Error("it cannot probe");
    const { error, wasStopped } = await job.probe(seconds);
    if (wasStopped) return NOT_AWAITED;
    return { ...DONE, error: error && withoutKeys(error, apiKeys(job.agent.options.apiKey)) };
  },
  async free({ agent, run }) {
    const resumption = resumptionOf(agent);
    if (!resumption || jobOf(run)) return calledOff("The program no longer waits for the agent.");
    await resumption.free(run);
    return DONE;
  }
};
async function answer(order) {
  var _a;
  const { order: name, id, expires } = order;
  if (name === "state") {
    countLostTime();
    return { runs: statesOfAll(Object.keys(ORDERS)) };
  }
  const isKnown = name === "settle" || Object.hasOwn(ORDERS, name);
  if (!isKnown || !Number.isInteger(id)) {
    return { outcome: "failed", reason: "it does not know the order" };
  }
  const note = (outcome) => remember(outcomes, id, outcome, OUTCOMES_KEPT);
  if (!outcomes.has(id) && (name === "settle" || !(Date.now() < expires * SECOND))) {
    note(calledOff("The order did not reach the program in time."));
  }
  if (!outcomes.has(id)) {
    note({ outcome: "under_way" });
    const keys = apiKeys((_a = jobOf(order.run)) == null ? void 0 : _a.agent.options.apiKey);
    const failed = (error) => ({
      outcome: "failed",
      reason: withoutKeys(String(error == null ? void 0 : error.message), keys)
    });
    note(await ORDERS[name](order).catch(failed));
  }
  return outcomes.get(id) ?? NOT_AWAITED;
}
function takeOrder(socket) {
  socket.unref().on("error", () => {
  });
  onMessage(socket, (order) => {
    answer(order).then(
      (reply) => socket.end(asLine(reply)),
      () => socket.destroy()
    );
  });
}

// attach/protocol/upkeep.ts
var LOOKS_EVERY = 2 * SECOND;
function keepFilesInPlace() {
  setInterval(() => quietly(mendFiles), LOOKS_EVERY).unref();
}
function mendFiles() {
  const underWay = [...liveJobs(), ...recordedStarts()].filter((each) => each.state !== "ended");
  if (underWay.length) mendSocket();
  for (const each of underWay) each.mendRecord();
}

// attach/sdk/version.ts
var import_node_fs8 = __toESM(require("node:fs"));
var import_node_url = require("node:url");
function versionAt(entry) {
  return quietly(() => {
    const file = entry.startsWith("file:") ? (0, import_node_url.fileURLToPath)(entry) : entry;
    const manifest = file.replace(/dist[\\/]\w+[\\/]index\.js$/, "package.json");
    return JSON.parse(import_node_fs8.default.readFileSync(manifest, "utf8")).version;
  });
}
function isAtLeast(version, lowest) {
  const numbers = (text) => text.split(".").map((part) => parseInt(part));
  const own = numbers(version ?? "0");
  const gaps = numbers(lowest).map((number, place) => (own[place] ?? 0) - number);
  return (gaps.find((gap) => gap !== 0) ?? 0) >= 0;
}

// attach/workarounds/agents_commands.ts
var OURS = /^((NODE|BUN)_OPTIONS|_WATCHDOGD_ATTACH)=/;
function keepOutOfAgentsCommands() {
  aroundSpawn({
    before(options) {
      if (!isAgentsCommand(options) && !isCalledBySdk()) return;
      if (options.envPairs) return void (options.envPairs = options.envPairs.flatMap(cleaned));
      const copy = Object.getOwnPropertySymbols(options).find(
        (key) => key.description === "bunEnv"
      );
      if (!copy) return;
      const pairs = Object.entries(Reflect.get(options, copy)).map((pair) => pair.join("="));
      Reflect.set(options, copy, Object.fromEntries(pairs.flatMap(cleaned).map(nameAndValue)));
    }
  });
}
function cleaned(pair) {
  if (!OURS.test(pair)) return [pair];
  const [name, value] = nameAndValue(pair);
  const others = name.endsWith("_OPTIONS") && withoutThisFile(value);
  return others ? [`${name}=${others}`] : [];
}
function nameAndValue(pair) {
  const at = pair.indexOf("=");
  return [pair.slice(0, at), pair.slice(at + 1)];
}

// attach/workarounds/late_failures.ts
function surviveLateFailures() {
  process.emit = new Proxy(process.emit, {
    apply(real, self, given) {
      const [event, reason] = given;
      const isLate = event === "unhandledRejection" && (reason == null ? void 0 : reason.name) === "WriteIterableClosedError";
      return isLate || Reflect.apply(real, self, given);
    }
  });
}

// attach/workarounds/reconnecting.ts
var import_node_diagnostics_channel2 = require("node:diagnostics_channel");
var TURN = /\.AgentService\/Run(SSE)?$/;
function watchStreams() {
  if (Connection.areWatched) return;
  Connection.areWatched = true;
  (0, import_node_diagnostics_channel2.subscribe)("http.client.request.created", (message) => {
    const { request } = message;
    quietly(() => hear(request, request.path));
  });
  (0, import_node_diagnostics_channel2.subscribe)("http2.client.stream.created", (message) => {
    const { stream, headers } = message;
    quietly(() => hear(stream, headers[":path"]));
  });
}
function hear(stream, path7) {
  var _a;
  const connection = TURN.test(path7) && ((_a = currentInFlight()) == null ? void 0 : _a.connection);
  if (connection) stream.once("close", connection.streamOpened());
}

// attach/workarounds/shell_timers.ts
function unrefShellTimers() {
  globalThis.setTimeout = new Proxy(setTimeout, {
    apply(real, self, given) {
      var _a;
      const timer = Reflect.apply(real, self, given);
      if (given[1] >= HOUR && isCalledBySdk()) (_a = timer == null ? void 0 : timer.unref) == null ? void 0 : _a.call(timer);
      return timer;
    }
  });
}

// attach/workarounds/index.ts
var WORKAROUNDS = [
  { apply: keepOutOfAgentsCommands },
  { apply: makeSharedRequestsAbortable },
  { apply: unrefShellTimers, needlessFrom: "1.2" },
  { apply: watchStreams, needlessFrom: "1.5" },
  { apply: surviveLateFailures, needlessFrom: "1.5.3" }
];
function applyWorkarounds(version) {
  for (const { apply, needlessFrom } of WORKAROUNDS) {
    if (!needlessFrom || !isAtLeast(version, needlessFrom)) apply();
  }
}

// attach/sdk/probe.ts
var import_node_fs9 = __toESM(require("node:fs"));
var import_node_os2 = __toESM(require("node:os"));
var import_node_path4 = __toESM(require("node:path"));
var PROMPT = "Reply with the single word: ok";
function probeOf(sdk, version) {
  if (!isAtLeast(version, "1.0.31")) return void 0;
  const create = sdk.Agent.create.bind(sdk.Agent);
  return async (caller, seconds, stop) => {
    const cwd = newScratchFolder();
    const store = new sdk.JsonlLocalAgentStore(import_node_path4.default.join(cwd, "store"));
    const local = { cwd, store, settingSources: [], enableAgentRetries: false };
    const prompt = new Prompt(create({ ...caller, tools: [], local }));
    const timer = setTimeout(() => prompt.end("The probe timed out."), seconds * SECOND);
    const giveUp = () => prompt.end("The probe was stopped.");
    stop.addEventListener("abort", giveUp);
    const error = await prompt.ended;
    stop.removeEventListener("abort", giveUp);
    clearTimeout(timer);
    void prompt.closed.then(() => setTimeout(removeScratchFolder, PATIENCE, cwd).unref());
    return error;
  };
}
var scratchFolders = /* @__PURE__ */ new Set();
var removesAtExit = false;
function newScratchFolder() {
  if (!removesAtExit) process.on("exit", () => scratchFolders.forEach(removeScratchFolder));
  removesAtExit = true;
  const folder = import_node_fs9.default.mkdtempSync(import_node_path4.default.join(import_node_os2.default.tmpdir(), "watchdogd-probe-"));
  scratchFolders.add(folder);
  return folder;
}
function removeScratchFolder(folder) {
  scratchFolders.delete(folder);
  quietly(() => import_node_fs9.default.rmSync(folder, { recursive: true, force: true }));
}
var Prompt = class {
  end;
  ended = new Promise((resolve) => this.end = resolve);
  closed;
  constructor(creating) {
    this.closed = this.send(creating).catch((error) => this.end(String(error == null ? void 0 : error.message)));
  }
  async send(creating) {
    const agent = await creating;
    try {
      const onDelta = ({ update }) => {
        if (update.type === "text-delta" || update.type === "thinking-delta") this.end();
      };
      await this.seeThrough(await agent.send(PROMPT, { onDelta }));
    } finally {
      await agent[Symbol.asyncDispose]();
    }
  }
  async seeThrough(run) {
    const waiting = run.wait().then(
      ({ status, error }) => this.end(status === "finished" ? void 0 : (error == null ? void 0 : error.message) ?? ""),
      (error) => this.end(String(error == null ? void 0 : error.message))
    );
    await this.ended;
    if (run.status === "running") await run.cancel();
    await within(waiting, PATIENCE);
  }
};
function probeGroup({ model, apiKey, teamId }) {
  const caller = JSON.stringify([model == null ? void 0 : model.id, apiKey, teamId]);
  return nodeCrypto().createHash("sha256").update(caller).digest("hex").slice(0, 8);
}

// attach/jobs/story.ts
var Chapter = class {
  constructor(runId) {
    this.runId = runId;
  }
  runId;
  /** What watchdogd has told the program since the run stopped. */
  notices = [];
  /** Watchdogd cancelled the run, so whatever the SDK calls its ending, it did not finish. */
  wasInterrupted = false;
  /** A callback of the program was still at work, and the SDK's own `wait` waits for that. */
  mayNeverSettle = false;
  sequel = "unknown";
  waiting = [];
  /** Resolves at the next notice, or once the sequel is known. */
  changed() {
    return new Promise((resolve) => this.waiting.push(resolve));
  }
  /** What the SDK gives once the run is over, or nothing if it may never do so and has not yet. */
  settled(promise) {
    if (!this.mayNeverSettle) return promise;
    return Promise.race([promise, within(promise, SECOND).then(() => void 0)]);
  }
  tell(notice) {
    this.notices.push(notice);
    this.wake();
  }
  close(sequel) {
    this.sequel = sequel;
    this.wake();
  }
  wake() {
    for (const resolve of this.waiting.splice(0)) resolve();
  }
};
var Story = class {
  /** `job` is let go of once the store has its ending. */
  constructor(job) {
    this.job = job;
  }
  job;
  chapters = [];
  status = "running";
  /** The notice that says so, if watchdogd ended the job. */
  gaveUp;
  waiting = [];
  listeners = /* @__PURE__ */ new Set();
  get latest() {
    return this.chapters[this.chapters.length - 1];
  }
  /** Watchdogd has cancelled, delayed or resent the job. */
  get wasActedOn() {
    const { wasInterrupted, notices } = this.latest;
    return wasInterrupted || notices.length > 0 || this.chapters.length > 1 || !!this.gaveUp;
  }
  async ended() {
    if (this.status === "running") await new Promise((resolve) => this.waiting.push(resolve));
  }
  listen(listener) {
    if (this.status === "running") this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }
  end(status) {
    this.status = status;
    this.latest.close("none");
    for (const resolve of this.waiting.splice(0)) resolve();
    const listeners2 = [...this.listeners];
    this.listeners.clear();
    for (const listener of listeners2) listener(status);
  }
};

// attach/sdk/members.ts
var OPTIONS = {
  AgentOptions: {
    recorded: ["tools", "disallowedTools", "mode", "mcpServers", "local"],
    stored: ["model", "agents"],
    harmless: ["agentId", "apiKey", "name", "idempotencyKey", "cloud"],
    onlyTheProgram: ["systemPrompt", "teamId"]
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
      "reportedWorkspacePath"
    ]
  },
  SandboxOptions: {
    recorded: ["enabled"],
    onlyTheProgram: ["binaryPath"]
  },
  SendOptions: {
    recorded: ["model", "mode", "mcpServers", "local"],
    harmless: ["onStep", "onDelta", "idempotencyKey", "cloud"]
  },
  LocalSendOptions: {
    harmless: ["force", "onConnectionStateChange"],
    onlyTheProgram: [
      "customTools",
      "fs",
      "onMcpAuthRequest",
      "subagentInherit",
      "resourceProviderOptions",
      "reportedWorkspacePath"
    ]
  }
};
var FIELDS = {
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
    "suppressDefaultShellExecutor"
  ]
};

// attach/sdk/copies.ts
var namesOf = (classes) => Object.values(classes).flat();
function flatten(object, names) {
  const all = [.../* @__PURE__ */ new Set([...Object.keys(object), ...names])];
  const entries = all.map((name) => [name, object[name]]);
  return Object.fromEntries(entries.filter(([, value]) => value !== void 0));
}
function shaped(names, inner = {}) {
  return (value) => {
    if (typeof value !== "object" || value === null) return value;
    const copy = flatten(value, names);
    for (const name in inner) if (copy[name] != null) copy[name] = inner[name](copy[name]);
    return copy;
  };
}
function listOf(copy) {
  return (list) => Array.from(list, copy);
}
function mapOf(copy) {
  return (map) => Object.fromEntries(Object.entries(map).map(([name, each]) => [name, copy(each)]));
}
var json = (value) => JSON.parse(JSON.stringify(value));
var executors = shaped(FIELDS.LocalSubagentResourceProviderFields);
var servers2 = mapOf(
  shaped(FIELDS.McpServerConfig, { args: json, env: json, headers: json, auth: json })
);
var toolFields = shaped(FIELDS.SDKCustomTool, {
  inputSchema: json,
  outputSchema: json,
  annotations: json
});
var tools = mapOf((tool) => {
  var _a;
  return {
    ...toolFields(tool),
    execute: (_a = tool.execute) == null ? void 0 : _a.bind(tool)
  };
});
var IN_LOCAL = {
  customTools: tools,
  dirs: json,
  settingSources: json,
  sandboxOptions: shaped(namesOf(OPTIONS.SandboxOptions)),
  resourceProviderOptions: executors,
  subagentInherit: shaped(FIELDS.LocalSubagentInherit, { resourceProviderOptions: executors })
};
var copyModel = shaped(FIELDS.ModelSelection, {
  params: listOf(shaped(FIELDS.ModelParameterValue))
});
var copyPrompt = shaped(FIELDS.SDKUserMessage, {
  images: listOf(shaped(FIELDS.SDKImage))
});
var copySendOptions = shaped(
  namesOf(OPTIONS.SendOptions),
  {
    model: copyModel,
    mcpServers: servers2,
    local: shaped(namesOf(OPTIONS.LocalSendOptions), IN_LOCAL)
  }
);
var copyAgentOptions = shaped(namesOf(OPTIONS.AgentOptions), {
  tools: json,
  disallowedTools: json,
  mcpServers: servers2,
  local: shaped(namesOf(OPTIONS.LocalAgentOptions), IN_LOCAL)
});
var flatSendOptions = shaped(
  namesOf(OPTIONS.SendOptions),
  { local: shaped(namesOf(OPTIONS.LocalSendOptions)) }
);
var flatTool = shaped(FIELDS.SDKCustomTool);

// attach/in_flight/tools.ts
function watchedTools(tools2, inFlight) {
  const watched = (name) => {
    const tool = Reflect.get(tools2, name);
    return typeof (tool == null ? void 0 : tool.execute) === "function" ? watchedTool(String(name), tool, inFlight) : tool;
  };
  return new Proxy(
    {},
    {
      get: (_, name) => watched(name),
      has: (_, name) => name in tools2,
      ownKeys: () => Object.keys(tools2),
      getOwnPropertyDescriptor: (_, name) => Object.hasOwn(tools2, name) ? { value: watched(name), enumerable: true, configurable: true } : void 0
    }
  );
}
function watchedTool(name, tool, inFlight) {
  return {
    ...flatTool(tool),
    async execute(args, context) {
      if (inFlight.refusesTools) throw new Error("This run has been replaced by another.");
      const { end } = inFlight.begin({ kind: "tool", name, callId: context == null ? void 0 : context.toolCallId });
      try {
        const result = await tool.execute(args, context);
        end(result ?? "");
        return result;
      } catch (error) {
        end(`It failed: ${error instanceof Error ? error.message : error}`);
        throw error;
      }
    }
  };
}

// attach/jobs/try.ts
var Try = class {
  /** `pulse` is called for all that the run does, including what its store does not show. */
  constructor(pulse) {
    this.pulse = pulse;
    this.inFlight = new InFlight(pulse);
  }
  pulse;
  inFlight;
  /** When it last saved a checkpoint, in milliseconds since the epoch. */
  checkpointAt;
  /** The latest update of each, by its id. */
  openCalls = /* @__PURE__ */ new Map();
  onDelta;
  listen = (options) => {
    const { inFlight } = this;
    const { customTools, onConnectionStateChange } = options.local ?? {};
    const onStep = inFlight.watchedCallback("onStep", options.onStep);
    this.onDelta = inFlight.watchedCallback("onDelta", options.onDelta);
    return {
      ...options,
      onStep,
      onDelta: (delta) => {
        var _a;
        quietly(() => this.note(delta.update));
        return (_a = this.onDelta) == null ? void 0 : _a.call(this, delta);
      },
      local: {
        ...options.local,
        customTools: customTools && watchedTools(customTools, inFlight),
        onConnectionStateChange: (state) => {
          this.pulse();
          inFlight.connection.sdkReports(state.state);
          return onConnectionStateChange == null ? void 0 : onConnectionStateChange(state);
        }
      }
    };
  };
  note(update) {
    if (update.type === "shell-output-delta") return;
    this.pulse();
    this.inFlight.connection.modelAnswered();
    if (opensCall(update)) this.openCalls.set(update.callId, update);
    else if (update.type === "tool-call-completed") this.openCalls.delete(update.callId);
    this.noteWork(update);
  }
  /** A subagent's calls come inside an update about its own `task` call. */
  noteWork(update) {
    if (opensCall(update)) this.inFlight.callOpened(update.callId, update.toolCall);
    else if (update.type === "tool-call-completed")
      this.inFlight.callClosed(update.callId, update.toolCall);
    else if (update.taskUpdate) this.noteWork(update.taskUpdate);
  }
  /** Tells the program's `onDelta` that the calls which the run left open will not come back. */
  closeOpenCalls() {
    for (const open of this.openCalls.values()) {
      const toolCall = { ...open.toolCall, result: CUT_SHORT };
      const update = { ...open, type: "tool-call-completed", toolCall };
      Promise.resolve(quietly(() => {
        var _a;
        return (_a = this.onDelta) == null ? void 0 : _a.call(this, { update });
      })).catch(() => {
      });
    }
    this.openCalls.clear();
  }
};
function opensCall({ type }) {
  return type === "tool-call-started" || type === "partial-tool-call";
}

// attach/jobs/job.ts
var RESEND_STARTS_WITHIN = 600 * SECOND;
var Job = class {
  constructor(agent, request) {
    this.agent = agent;
    this.request = request;
  }
  agent;
  request;
  state = "starting";
  story = new Story(this);
  /** The real run of each try that has started. */
  runs = [];
  tries = [];
  /** Grows with all that the job does, so that watchdogd can tell whether it has woken up. */
  activity = { pulses: 0, at: 0 };
  /** Set while a resend is starting, even if the job has ended meanwhile. */
  resendStarting;
  givenUp;
  record;
  asking;
  /** What the program has told the model since the last checkpoint. */
  steers = [];
  get run() {
    return this.runs[this.runs.length - 1];
  }
  get latestTry() {
    return this.tries[this.tries.length - 1];
  }
  get isWaiting() {
    return this.state === "waiting" || this.state === "resending";
  }
  /** When its latest run last saved one, in seconds since the epoch. */
  get checkpointAt() {
    return this.latestTry.checkpointAt && this.latestTry.checkpointAt / SECOND;
  }
  get workInFlight() {
    return this.tries.flatMap((each) => each.inFlight.work);
  }
  get pulses() {
    return this.activity.pulses;
  }
  get activeAt() {
    return this.activity.at;
  }
  /** The program still wants its result. */
  get isWanted() {
    return this.state !== "ended" && !this.givenUp;
  }
  get isConnected() {
    return this.latestTry.inFlight.connection.isUp;
  }
  get caller() {
    const { apiKey, teamId } = this.agent.options;
    return { model: this.request.model, apiKey, teamId };
  }
  newTry() {
    const { activity } = this;
    return new Try(() => {
      activity.pulses++;
      activity.at = Date.now();
    });
  }
  /** Its silence so far is kept, and goes on from `until`. */
  loseTime(from, until) {
    const activeAt = this.activity.at;
    if (this.state === "running" && activeAt <= from + SECOND) {
      this.activity.at = Math.min(until, activeAt + until - from);
    }
  }
  sendFirst(isAgain) {
    const first = this.tries[0] = this.newTry();
    return first.inFlight.during(() => this.request.first(first.listen, isAgain));
  }
  /** For a run that `send` returned only after its caller had been given an error. */
  async discard(run) {
    this.latestTry.inFlight.refuseTools();
    await run.cancel();
  }
  /** Returns whether the run is recorded, and so can be acted on. */
  begin(run) {
    if (!hasMethods(run, ["stream", "wait", "cancel", "onDidChangeStatus"])) {
      throw new Error("they lack methods that we need");
    }
    this.record = new DiskRecord(this.agent, {
      ...this.request.describe(this.agent.unrecorded),
      probe_group: this.agent.probe && probeGroup(this.caller)
    });
    if (this.agent.isClosed) this.givenUp = "closed";
    return this.follow(run);
  }
  follow(run) {
    this.runs.push(run);
    this.story.chapters.push(new Chapter(run.id));
    this.state = "running";
    this.activity.at = Date.now();
    if (!this.save() && this.runs.length === 1) return false;
    register(this, run.id);
    const stopListening = run.onDidChangeStatus((status) => {
      if (status !== "running") stopListening();
      if (run === this.run) this.runEnded(status);
    });
    this.runEnded(run.status);
    return true;
  }
  save() {
    const running = this.isWaiting ? "held" : "running";
    return this.record.save({
      state: this.state === "ended" ? "passed_on" : running,
      runs: this.runs.map((run) => run.id),
      given_up: this.givenUp,
      steers: this.steers.map((text) => withoutKeys(text, apiKeys(this.agent.options.apiKey))),
      checkpoint_at: this.checkpointAt
    });
  }
  mendRecord() {
    if (!this.record.isThere) this.save();
  }
  /** Returns the function to call once the checkpoint is saved. It has nothing from after now. */
  beginCheckpoint() {
    const [saving, at, steers] = [this.latestTry, Date.now(), new Set(this.steers)];
    return () => {
      saving.checkpointAt = at;
      if (steers.size) this.setSteers(this.steers.filter((steer) => !steers.has(steer)));
    };
  }
  setSteers(steers) {
    this.steers = steers;
    if (this.state === "running") this.save();
  }
  runEnded(status) {
    if (status === "running" || this.state !== "running") return;
    const { wasInterrupted } = this.story.latest;
    if (wasInterrupted && this.givenUp === "closed") return this.giveUp("the agent was closed");
    if (this.givenUp || !(wasInterrupted || status === "error")) return this.end(status);
    this.state = "waiting";
    if (this.save()) void this.waitForResend();
    else this.end(status);
  }
  async waitForResend() {
    const [run, chapter] = [this.run, this.story.latest];
    this.asking = new AbortController();
    const { refusal } = await askWatchdogs(
      { agent: this.agent.id, run: run.id },
      {
        signal: this.asking.signal,
        isOwedAnAnswer: chapter.wasInterrupted,
        onWait: (until, why) => this.tell(waitingNotice(until, why))
      }
    );
    await this.resendStarting;
    if (run === this.run && this.isWaiting) this.giveUp(refusal ?? "it is no longer running");
  }
  tell(notice) {
    if (!this.isWaiting || this.story.latest.notices.includes(notice)) return;
    this.windUpRun();
    this.story.latest.tell(notice);
  }
  /** Watchdogd is dealing with the run, so the program must wait for nothing more from it. */
  windUpRun() {
    this.story.latest.mayNeverSettle = this.latestTry.inFlight.work.some(
      ({ kind }) => kind === "callback"
    );
    this.request.inContext(() => this.latestTry.closeOpenCalls());
  }
  /** An error that watchdogd has done nothing about reaches the program just as it would have. */
  giveUp(why, status = this.run.status) {
    const { story } = this;
    if (this.state === "ended") return;
    if (status === "cancelled" || story.wasActedOn) {
      story.gaveUp = gaveUpNotice(why);
      if (status === "error") story.latest.tell(story.gaveUp);
    }
    this.end(status);
  }
  end(status) {
    var _a;
    if (this.state === "ended") return;
    this.state = "ended";
    (_a = this.asking) == null ? void 0 : _a.abort();
    if (status !== "finished" && this.story.wasActedOn) this.windUpRun();
    if (status === "finished") this.record.remove();
    else if (this.save()) this.record.keepUntilNextSend();
    void this.letGoOnceStored();
    this.story.end(status);
  }
  async letGoOnceStored() {
    await this.story.latest.settled(this.run.wait()).catch(() => {
    });
    await this.resendStarting;
    const { story } = this;
    unregister(this, this.runs.length === 1 && story.status === this.run.status && !story.gaveUp);
    story.job = void 0;
    for (const each of this.tries) each.inFlight.forget();
  }
  // What the program can do.
  /** It has closed the agent. The run goes on, as it does in the bare SDK, but is never resent. */
  close() {
    if (this.givenUp || this.state === "ended") return;
    this.givenUp = "closed";
    if (this.isWaiting) this.end(this.run.status);
    else this.save();
  }
  /** It is about to send on the agent again. */
  giveWay() {
    if (this.isWaiting) this.end(this.run.status);
  }
  async cancel() {
    if (this.state === "ended") return;
    const wasRunning = this.run.status === "running";
    this.givenUp = "cancelled";
    this.stopShellsOfFailedRun();
    const cancelling = this.run.cancel();
    this.end("cancelled");
    await cancelling;
    if (wasRunning) this.record.remove();
  }
  /** To the program the job is still running, and so its cancel must do what a cancel does. */
  stopShellsOfFailedRun() {
    if (this.isWaiting) for (const work of this.workInFlight) quietly(() => {
      var _a;
      return (_a = work.stop) == null ? void 0 : _a.call(work);
    });
  }
  async steer(text) {
    const answer2 = await this.run.steer(text);
    if (answer2 === "complete_delivered") this.setSteers([...this.steers, text]);
    return answer2;
  }
  // What watchdogd can order.
  /** Stops the run. With no `why` the job then waits for its resend, and otherwise it is over. */
  async interrupt(why) {
    const { run } = this;
    this.story.latest.wasInterrupted ||= run.status === "running";
    if (why) this.stopShellsOfFailedRun();
    const cancelling = run.cancel();
    if (why) this.giveUp(why, "cancelled");
    await cancelling.catch((error) => {
      if (run.status !== "cancelled") throw error;
    });
  }
  /** For a job that is waiting. The probe is stopped as soon as the job no longer waits. */
  async probe(seconds) {
    const { signal } = this.asking;
    const error = await this.agent.probe(this.caller, seconds, signal);
    return { error, wasStopped: signal.aborted };
  }
  /** Returns the new run, or nothing if the job ended first. */
  async resend(text, repeat) {
    this.state = "resending";
    const starting = this.sendAgain(text, repeat);
    this.resendStarting = within(starting, RESEND_STARTS_WITHIN).then(() => {
      this.resendStarting = void 0;
      if (this.state === "resending") this.giveUp("the resend did not start");
    });
    return starting;
  }
  async sendAgain(text, repeat) {
    var _a;
    this.windUpRun();
    await within(this.run.wait(), PATIENCE);
    if (!this.isWaiting) return void 0;
    this.latestTry.inFlight.refuseTools();
    const next = this.newTry();
    const said = this.steers.map((steer) => `

While it ran, the user added:

${steer}`);
    let run;
    try {
      run = await this.request.inContext(
        () => next.inFlight.during(() => this.request.again(next.listen, text + said.join(""), repeat))
      );
    } catch (error) {
      if (this.isWaiting) this.state = "waiting";
      throw error;
    }
    if (!this.isWaiting) {
      next.inFlight.refuseTools();
      await run.cancel();
      await within(run.wait(), PATIENCE);
      return run;
    }
    const old = this.story.latest;
    (_a = this.asking) == null ? void 0 : _a.abort();
    this.tries.push(next);
    this.follow(run);
    old.close("resent");
    return run;
  }
};

// attach/jobs/request.ts
var import_node_async_hooks5 = require("node:async_hooks");

// attach/protocol/describe.ts
var import_node_path5 = __toESM(require("node:path"));
function unrecordedOfAgent(given, isResumed) {
  const hasNewSubagents = isResumed && Object.keys(given.agents ?? {}).length > 0;
  return [...beyondWatchdogd(given, OPTIONS.AgentOptions), ...hasNewSubagents ? ["agents"] : []];
}
function describeSend(agent, prompt, send, agentsUnrecorded) {
  var _a, _b, _c, _d, _e, _f, _g, _h;
  const keys = apiKeys(agent.apiKey);
  const servers3 = Object.entries(send.mcpServers ?? agent.mcpServers ?? {});
  const unrecorded = [
    ...agentsUnrecorded,
    ...beyondWatchdogd(agent.local, OPTIONS.LocalAgentOptions, "local."),
    ...beyondWatchdogd(
      (_a = agent.local) == null ? void 0 : _a.sandboxOptions,
      OPTIONS.SandboxOptions,
      "local.sandboxOptions."
    ),
    ...beyondWatchdogd(send, OPTIONS.SendOptions),
    ...beyondWatchdogd(send.local, OPTIONS.LocalSendOptions, "local.")
  ];
  return {
    request: withoutKeys(typeof prompt === "string" ? prompt : prompt.text, keys),
    has_images: typeof prompt !== "string" && Boolean((_b = prompt.images) == null ? void 0 : _b.length),
    tools: agent.tools,
    disallowed_tools: agent.disallowedTools,
    // For an agent's first send, the store has the agent's model and not the send's.
    model: send.model && { id: send.model.id, params: send.model.params ?? [] },
    mode: send.mode,
    sandbox: (_d = (_c = agent.local) == null ? void 0 : _c.sandboxOptions) == null ? void 0 : _d.enabled,
    auto_review: (_e = agent.local) == null ? void 0 : _e.autoReview,
    dirs: (_g = (_f = agent.local) == null ? void 0 : _f.dirs) == null ? void 0 : _g.map((folder) => import_node_path5.default.resolve(folder)),
    setting_sources: (_h = agent.local) == null ? void 0 : _h.settingSources,
    mcp_servers: Object.fromEntries(
      servers3.map(([name, server2]) => [name, hasSecrets(server2, keys) ? null : server2])
    ),
    unrecorded: [...new Set(unrecorded)]
  };
}
function beyondWatchdogd(options, classes, prefix = "") {
  const { recorded = [], stored = [], harmless = [] } = classes;
  const known = [...recorded, ...stored, ...harmless];
  return Object.entries(options ?? {}).flatMap(([name, value]) => {
    const isUnset = value == null || name === "customTools" && !Object.keys(value).length;
    return isUnset || known.includes(name) ? [] : [prefix + name];
  });
}
function hasSecrets(server2, keys) {
  const isFilled = ["headers", "env", "auth"].some(
    (name) => Object.keys(server2[name] ?? {}).length
  );
  const text = JSON.stringify(server2);
  return isFilled || /[?@]/.test(server2.url ?? "") || keys.some((key) => text.includes(key));
}

// attach/jobs/request.ts
function sendRequest(send, prompt, options, fromAgent) {
  const agent = { ...fromAgent.options, local: fromAgent.local };
  const [given, keptPrompt, keptAgent] = [
    flatSendOptions(options),
    copyPrompt(prompt),
    copyAgentOptions(agent)
  ];
  const { idempotencyKey, ...kept } = copySendOptions(given);
  kept.local = { ...kept.local, force: false };
  kept.model ??= copyModel(fromAgent.model);
  kept.mode ??= fromAgent.mode;
  async function sendKept(listen2, message, sending) {
    fromAgent.options.local = keptAgent.local;
    try {
      return await send(message, listen2(withAgentsCallbacks(sending, keptAgent)));
    } finally {
      fromAgent.options.local = fromAgent.local;
    }
  }
  return {
    model: kept.model,
    first: (listen2, isAgain) => isAgain ? sendKept(listen2, keptPrompt, { ...kept, idempotencyKey }) : send(prompt, listen2(withAgentsCallbacks(given, agent))),
    again(listen2, text, repeat) {
      const request = typeof keptPrompt === "string" ? { text: keptPrompt } : keptPrompt;
      const repeated = { ...request, text: `${text}

The request was:

${request.text}` };
      return sendKept(listen2, repeat ? repeated : text, kept);
    },
    inContext: import_node_async_hooks5.AsyncLocalStorage.snapshot(),
    describe: (agentsUnrecorded) => describeSend(keptAgent, keptPrompt, kept, agentsUnrecorded)
  };
}
function withAgentsCallbacks(options, agent) {
  var _a, _b;
  const local = { ...options.local };
  local.customTools ??= (_a = agent.local) == null ? void 0 : _a.customTools;
  local.onConnectionStateChange ??= (_b = agent.local) == null ? void 0 : _b.onConnectionStateChange;
  return { ...options, local };
}
function summaryRequest(summarize, model) {
  return {
    model: copyModel(model),
    first: () => summarize(),
    again: () => summarize(),
    inContext: import_node_async_hooks5.AsyncLocalStorage.snapshot(),
    describe: () => ({ unrecorded: ["the request for a summary"] })
  };
}

// attach/jobs/stream.ts
async function* streamOf(story, from, runAt) {
  const run_id = story.chapters[from].runId;
  for (let index = from; index < story.chapters.length; index++) {
    const [chapter, run] = [story.chapters[index], await runAt(index)];
    const open = new OpenCalls();
    const running = {
      type: "status",
      agent_id: run.agentId,
      run_id,
      status: "RUNNING"
    };
    let news = index > from ? resentNotice(run.id) : void 0;
    let hasStopped = false;
    for await (let message of run.stream()) {
      if (index > from) message = { ...message, run_id };
      if (message.type !== "status") {
        open.note(message);
      } else if (hasStopped) {
        continue;
      } else if (stopsShort(message, chapter)) {
        hasStopped = true;
        yield* aftermath(story, chapter, open, running);
        if (chapter.sequel === "resent") break;
        message = asTheJobEnded(message, story);
        if (chapter.wasInterrupted) return yield message;
      } else if (news && message.status === "RUNNING") {
        [message, news] = [{ ...message, message: news }, void 0];
      }
      yield message;
    }
    if (!hasStopped) yield* aftermath(story, chapter, open, running);
  }
}
function stopsShort({ status }, chapter) {
  if (status === "FINISHED") return chapter.wasInterrupted;
  return ["ERROR", "CANCELLED", "EXPIRED"].includes(status);
}
async function* aftermath(story, chapter, open, running) {
  for (let told = 0; told < chapter.notices.length || chapter.sequel === "unknown"; ) {
    if (told === chapter.notices.length) {
      await chapter.changed();
      continue;
    }
    yield* open.closed();
    yield { ...running, message: chapter.notices[told++] };
  }
  const hasFinished = chapter.sequel === "none" && story.status === "finished";
  if (story.wasActedOn && !hasFinished) yield* open.closed();
}
function asTheJobEnded(ending, story) {
  if (story.status !== "cancelled") return ending;
  const { message, ...rest } = ending;
  if (story.gaveUp) return { ...rest, status: "CANCELLED", message: story.gaveUp };
  return ending.status === "ERROR" ? { ...rest, status: "CANCELLED" } : ending;
}
var OpenCalls = class {
  byId = /* @__PURE__ */ new Map();
  note(message) {
    if (message.type !== "tool_call" && message.type !== "summary") return;
    const id = message.type === "tool_call" ? message.call_id : "";
    if (message.status !== "running") this.byId.delete(id);
    else if (message.type === "summary") this.byId.set(id, { ...message, status: "error" });
    else this.byId.set(id, { ...message, status: "error", result: CUT_SHORT });
  }
  /** A last message for each, once. */
  closed() {
    const closings = [...this.byId.values()];
    this.byId.clear();
    return closings;
  }
};
function sharedAmongReaders(stream) {
  return async function* () {
    for (let next = await stream.next(); !next.done; next = await stream.next()) yield next.value;
  };
}

// attach/sdk/handles.ts
function ownHandle(story, runs2) {
  const stream = sharedAmongReaders(streamOf(story, 0, (index) => runs2[index]));
  return handleOf({ story, runs: runs2, from: 0, stream });
}
function lookedUpHandle(story, runs2, from, stored) {
  const stream = () => streamOf(story, from, (index) => stored(story.chapters[index].runId));
  return handleOf({ story, runs: runs2, from, stream });
}
function listedHandle(listed, job, isAwaited) {
  let shown = isAwaited ? job : listed;
  const following = ["stream", "wait", "cancel", "conversation", "onDidChangeStatus"];
  return new Proxy(listed, {
    get(_, name) {
      if (!following.includes(name)) return boundMember(shown, name);
      return (...given) => {
        shown = job;
        return Reflect.get(job, name)(...given);
      };
    }
  });
}
function handleOf(view) {
  const { story, runs: runs2, from } = view;
  const latest = () => runs2[runs2.length - 1];
  const own = {
    id: runs2[from].id,
    createdAt: runs2[from].createdAt,
    stream: view.stream,
    wait: () => resultOf(view),
    cancel: async () => {
      var _a;
      return (_a = story.job) == null ? void 0 : _a.cancel();
    },
    async conversation() {
      await story.ended();
      const turns = runs2.map(
        (run, index) => index < from ? [] : story.chapters[index].settled(run.conversation())
      );
      return (await Promise.all(turns)).flatMap((each) => each ?? []);
    },
    onDidChangeStatus: (listener) => story.listen(listener),
    get steer() {
      if (!latest().steer) return void 0;
      return (text) => {
        var _a;
        return ((_a = story.job) == null ? void 0 : _a.steer(text)) ?? latest().steer(text);
      };
    },
    get status() {
      return story.status;
    },
    get error() {
      return errorOf(story, latest());
    },
    get usage() {
      return usageOf(runs2.slice(from));
    },
    get durationMs() {
      return story.status === "running" ? void 0 : durationOf(runs2.slice(from));
    }
  };
  return new Proxy(runs2[from], {
    get: (_, name) => Object.hasOwn(own, name) ? Reflect.get(own, name) : boundMember(latest(), name),
    set: (_, name, value) => Reflect.set(own, name, value)
  });
}
function boundMember(run, name) {
  const value = Reflect.get(run, name);
  return typeof value === "function" && name !== "constructor" ? value.bind(run) : value;
}
async function resultOf({ story, runs: runs2, from }) {
  await story.ended();
  const [tries, last] = [runs2.slice(from), runs2[runs2.length - 1]];
  const ending = await story.latest.settled(last.wait());
  const result = { status: story.status, ...ending, id: tries[0].id };
  if (story.status === "cancelled") {
    result.status = "cancelled";
    delete result.error;
    if (story.gaveUp) result.error = errorOf(story, last);
  }
  if (tries.length === 1) return result;
  return { ...result, usage: usageOf(tries), durationMs: durationOf(tries) };
}
function errorOf(story, last) {
  if (story.status === "error") return last.error;
  return story.gaveUp ? { code: GAVE_UP_CODE, message: story.gaveUp } : void 0;
}
function usageOf(runs2) {
  const used = runs2.flatMap((run) => run.usage ?? []);
  const sum = {};
  for (const [name, tokens] of used.flatMap((each) => Object.entries(each))) {
    sum[name] = typeof tokens === "number" ? (sum[name] ?? 0) + tokens : tokens;
  }
  return used.length ? sum : void 0;
}
function durationOf(runs2) {
  if (runs2[runs2.length - 1].durationMs === void 0) return void 0;
  return runs2.reduce((sum, run) => sum + (run.durationMs ?? 0), 0);
}

// attach/sdk/internals.ts
var import_node_path6 = __toESM(require("node:path"));
var storeOf = (agent) => {
  var _a;
  return (_a = agent.platform) == null ? void 0 : _a.store;
};
function optionsOf(agent, given) {
  return agent.options ?? { ...given };
}
function isCloud(agentId, options) {
  var _a;
  return Boolean(options.cloud || ((_a = agentId == null ? void 0 : agentId.startsWith) == null ? void 0 : _a.call(agentId, "bc-")));
}
function storePath(sdk, agent, options) {
  var _a, _b, _c;
  if (isCloud(agent.agentId, options)) return void 0;
  const store = ((_a = options.local) == null ? void 0 : _a.store) ?? ((_b = storeOf(agent)) == null ? void 0 : _b.localStore) ?? {
    stateRoot: sdk.getDefaultSdkStateRoot(((_c = options.local) == null ? void 0 : _c.cwd) ?? process.cwd())
  };
  if (store.stateRoot) return import_node_path6.default.resolve(store.stateRoot, "index.db");
  return store.rootDir ? import_node_path6.default.resolve(store.rootDir) : void 0;
}
var heardStores = /* @__PURE__ */ new WeakSet();
function onCheckpoint(agent, hear2) {
  const store = storeOf(agent);
  if (!store || !hasMethods(store, ["patchCheckpoint"]) || heardStores.has(store)) return;
  heardStores.add(store);
  const real = store.patchCheckpoint;
  replaceMethod(store, "patchCheckpoint", async (agentId, ...rest) => {
    const hearSaved = hear2(agentId);
    const saved = await real.call(store, agentId, ...rest);
    hearSaved == null ? void 0 : hearSaved();
    return saved;
  });
}
async function latestRunOf(agent) {
  const [store, limit] = [storeOf(agent), 1e3];
  let page = await store.listRuns(agent.agentId, { limit });
  while (page.nextCursor)
    page = await store.listRuns(agent.agentId, { limit, cursor: page.nextCursor });
  return page.items.at(-1);
}
async function mayHaveUnfinishedRun(agent) {
  const latest = await latestRunOf(agent).catch(() => void 0);
  return !["FINISHED", "QUEUED"].includes(latest == null ? void 0 : latest.status);
}
async function unreturnedRunOf(agent, since) {
  const latest = await latestRunOf(agent).catch(() => void 0);
  const isOurs = (latest == null ? void 0 : latest.status) === "RUNNING" && Number(new Date(latest.startedAt)) >= since;
  return isOurs || (latest == null ? void 0 : latest.status) === "QUEUED" ? latest.runId : void 0;
}

// attach/sdk/agent.ts
var newestInBridge = /* @__PURE__ */ new Map();
async function attachAgent(sdk, real, given, isResumed, probe) {
  const options = optionsOf(real, given);
  const store = storePath(sdk, real, options);
  if (!store) {
    const what = isCloud(real.agentId, options) ? "a cloud agent" : "a store of its own making";
    return noteUnprotected(`it uses ${what}, which watchdogd does not watch`);
  }
  const agent = new AttachedAgent(
    sdk,
    real,
    options,
    store,
    unrecordedOfAgent(given, isResumed),
    probe
  );
  if (IS_BRIDGE) newestInBridge.set(agent.id, agent);
  onCheckpoint(real, beginCheckpoint);
  if (!isResumed) return;
  agent.resumption = new Resumption(sdk, agent);
  const isOurOwn = jobsOf(agent.id).length > 0 || hasEndedJob(agent.id);
  if (!isOurOwn && await mayHaveUnfinishedRun(real)) agent.resumption.announce();
}
function beginCheckpoint(agentId) {
  var _a;
  return (_a = jobsOf(agentId).at(-1)) == null ? void 0 : _a.beginCheckpoint();
}
async function closeAfter(job, close) {
  await job.story.ended();
  await job.resendStarting;
  await Promise.resolve(quietly(close)).catch(() => {
  });
}
var AttachedAgent = class {
  constructor(sdk, real, options, store, unrecorded, probe) {
    this.sdk = sdk;
    this.real = real;
    this.options = options;
    this.store = store;
    this.unrecorded = unrecorded;
    this.probe = probe;
    var _a;
    this.id = real.agentId;
    this.storeInode = inodeOf(store);
    this.usesDefaultStore = !((_a = options.local) == null ? void 0 : _a.store);
    const send = real.send.bind(real);
    const { local } = options;
    replaceMethod(real, "send", (prompt, sending) => {
      const defaults = { model: real.model, mode: this.hasSent ? void 0 : options.mode };
      const request = quietly(
        () => sendRequest(send, prompt, sending ?? {}, { options, local, ...defaults })
      );
      return request ? this.start(request) : send(prompt, sending);
    });
    if (typeof real.summarize === "function") {
      const summarize = real.summarize.bind(real);
      replaceMethod(real, "summarize", () => this.start(summaryRequest(summarize, real.model)));
    }
    for (const name of ["close", Symbol.asyncDispose]) {
      const close = real[name];
      if (typeof close !== "function") continue;
      replaceMethod(real, name, () => {
        quietly(() => this.close());
        const job = jobsOf(this.id).findLast((each) => each.agent === this);
        if (job == null ? void 0 : job.resendStarting) return job.resendStarting.then(() => close.call(real));
        if (job && !this.isClosed) void closeAfter(job, () => close.call(real));
        return close.call(real);
      });
    }
  }
  sdk;
  real;
  options;
  store;
  unrecorded;
  probe;
  id;
  usesDefaultStore;
  storeInode;
  isClosed = false;
  /** Until a resumed agent's first send. */
  resumption;
  hasSent = false;
  close() {
    var _a;
    (_a = this.resumption) == null ? void 0 : _a.withdraw();
    if (IS_BRIDGE) {
      if (isBridgeShuttingDown() || newestInBridge.get(this.id) !== this) return;
      newestInBridge.delete(this.id);
    }
    this.isClosed = true;
    giveUpStarts(this.id);
    for (const job of jobsOf(this.id)) if (IS_BRIDGE || job.agent === this) job.close();
  }
  async start(request) {
    var _a;
    giveUpStarts(this.id);
    for (const earlier of jobsOf(this.id)) {
      earlier.giveWay();
      if (earlier.resendStarting) await earlier.resendStarting;
    }
    const job = new Job(this, request);
    const run = await this.sendFirst(job).catch((error) => this.onceFreed(job, error));
    this.hasSent = true;
    (_a = this.resumption) == null ? void 0 : _a.withdraw();
    this.resumption = void 0;
    forgetEndedJob(this.id);
    try {
      return job.begin(run) ? ownHandle(job.story, job.runs) : run;
    } catch (error) {
      warn("the runs of this SDK are of a shape that this file does not know", error);
      return run;
    }
  }
  sendFirst(job) {
    announceHost();
    const calledAt = Date.now();
    return watchedStart({
      name: "send",
      options: this.options,
      agentId: this.id,
      make: (isAgain) => isAgain ? this.freeOfUnreturnedRun(calledAt).then(() => job.sendFirst(true)) : job.sendFirst(false),
      discard: (run) => job.discard(run),
      abandon: () => this.freeOfUnreturnedRun(calledAt),
      job
    });
  }
  /** A send that has hung or failed may have left a run, which would block the agent's next send. */
  async freeOfUnreturnedRun(calledAt) {
    const runId = await unreturnedRunOf(this.real, calledAt);
    if (runId && !jobOf(runId)) await cancelById(this.sdk, runId, placeOf(this.options));
  }
  /** A run that a crash left may block a resumed agent. A watchdogd frees it, if its policy acts. */
  async onceFreed(job, error) {
    if (!isBlocked(error) || jobsOf(this.id).length || !this.resumption) throw error;
    this.resumption.announce();
    if (!(await askWatchdogs({ agent: this.id })).wasHeard) throw error;
    return this.sendFirst(job);
  }
};

// attach/sdk/lookups.ts
function wrapLookups({ Agent }) {
  const { getRun, listRuns, cancelRun } = Agent;
  async function jobFrom(found, where, fetched) {
    var _a;
    const story = storyOf(found == null ? void 0 : found.id);
    if (!story) return void 0;
    const stored = (id) => getRun.call(Agent, id, where);
    const ids = story.chapters.map((chapter) => chapter.runId);
    const hasEnded = (run) => run.status !== "running";
    const runs2 = ((_a = story.job) == null ? void 0 : _a.runs) ?? await Promise.all(
      ids.map((id) => fetched.find((run) => run.id === id && hasEnded(run)) ?? stored(id))
    );
    return lookedUpHandle(story, runs2, ids.indexOf(found.id), stored);
  }
  async function asListed(run, where, page) {
    var _a, _b;
    const job = IS_BRIDGE || ((_a = storyOf(run == null ? void 0 : run.id)) == null ? void 0 : _a.job) ? await jobFrom(run, where, page) : void 0;
    if (!job) return run;
    return listedHandle(
      run,
      job,
      job.status === "running" && ((_b = storyOf(run.id)) == null ? void 0 : _b.latest.runId) === run.id
    );
  }
  const wrapped = {
    async getRun(id, where) {
      const found = await getRun.call(Agent, id, where);
      return await jobFrom(found, where, [found]) ?? found;
    },
    async listRuns(agentId, where) {
      const page = await listRuns.call(Agent, agentId, where);
      if (!(page == null ? void 0 : page.items)) return page;
      const items = await Promise.all(page.items.map((run) => asListed(run, where, page.items)));
      return { ...page, items };
    },
    cancelRun: (id, where) => {
      var _a, _b;
      return ((_b = (_a = storyOf(id)) == null ? void 0 : _a.job) == null ? void 0 : _b.cancel()) ?? cancelRun.call(Agent, id, where);
    }
  };
  for (const [name, method] of Object.entries(wrapped)) {
    if (hasMethods(Agent, [name])) replaceMethod(Agent, name, method);
  }
}

// attach/sdk/attach.ts
var HOOK = /* @__PURE__ */ Symbol.for("watchdogd.attach");
var isProcessWatched = false;
function attach(sdk, entry) {
  try {
    const { Agent } = sdk;
    if (!hasMethods(Agent, ["create", "resume", "getRun"])) {
      throw new Error("it has no Agent as we know it");
    }
    if (Reflect.has(Agent, HOOK)) return sdk;
    Object.defineProperty(Agent, HOOK, { value: true });
    const version = versionAt(entry);
    wrapMakers(sdk, probeOf(sdk, version));
    wrapLookups(sdk);
    wrapClosers(sdk);
    applyWorkarounds(version);
    if (!isProcessWatched) watchThisProcess();
    isProcessWatched = true;
  } catch (error) {
    warn("this SDK is of a shape that this file does not know", error);
  }
  return sdk;
}
function wrapMakers(sdk, probe) {
  for (const name of ["create", "resume"]) {
    const real = sdk.Agent[name];
    replaceMethod(sdk.Agent, name, async (...given) => {
      const isResumed = name === "resume";
      const ids = isResumed ? [given[0]] : [];
      const options = given[ids.length] ?? {};
      const kept = quietly(() => copyAgentOptions(options)) ?? options;
      const make = (isAgain) => Reflect.apply(real, sdk.Agent, isAgain ? [...ids, kept] : given);
      const isUnnamed = !isResumed && !kept.agentId;
      const discard = async (late) => isUnnamed ? remove(sdk, late, kept) : late.close();
      const agent = await (isCloud(ids[0], options) ? make(false) : watchedStart({ name, options, resumes: ids[0], make, discard }));
      try {
        await attachAgent(sdk, agent, options, isResumed, probe);
      } catch (error) {
        warn("the agents of this SDK are of a shape that this file does not know", error);
      }
      return agent;
    });
  }
}
async function remove(sdk, agent, options) {
  const runId = await unreturnedRunOf(agent, Infinity);
  agent.close();
  if (runId) await cancelById(sdk, runId, placeOf(options));
  await sdk.Agent.delete(agent.agentId, placeOf(options));
}
function wrapClosers({ Agent }) {
  for (const name of ["archive", "delete", "disposeLocalStores"]) {
    const real = Agent[name];
    if (typeof real !== "function") continue;
    replaceMethod(Agent, name, async (...given) => {
      const result = await Reflect.apply(real, Agent, given);
      for (const job of liveJobs()) {
        const isMeant = name === "disposeLocalStores" ? job.agent.usesDefaultStore : job.agent.id === given[0];
        if (isMeant) job.close();
      }
      return result;
    });
  }
}
function watchThisProcess() {
  socketTakes(takeOrder);
  watchForLostTime();
  watchProcesses();
  watchMcpCalls();
  keepFilesInPlace();
  if (IS_BRIDGE) watchCallers();
  const closeAll = () => liveJobs().forEach((job) => job.close());
  if (IS_BRIDGE) onClientClosed(closeAll);
  else process.on("exit", (status) => status === 0 && closeAll());
}

// attach/main.ts
function start() {
  if (process.env._WATCHDOGD_WORKER) {
    process.env.NODE_OPTIONS = withoutThisFile(process.env.NODE_OPTIONS ?? "");
    return;
  }
  if (runtime() === "unknown" || !isNodeAtLeast(22, 13) || Reflect.has(globalThis, HOOK)) return;
  Object.defineProperty(globalThis, HOOK, { value: attach });
  if (runtime() === "bun") watchForSdkInBun();
  else watchForSdk(attach);
}
quietly(start);
function attach2(sdk) {
  var _a;
  return ((_a = Reflect.get(globalThis, HOOK)) == null ? void 0 : _a(sdk)) ?? sdk;
}
// Annotate the CommonJS export names for ESM import in node:
0 && (module.exports = {
  attach
});
