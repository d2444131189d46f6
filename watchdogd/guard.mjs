// Lets a program notice that its run was cancelled from outside, and send again.
//
// The SDK never tells a program of such a cancel, so `stream()` and `wait()` stay blocked:
//
//   guard(run, { cwd });
//   const result = await run.wait();        // now returns when watchdogd cancels the run
//
//   const result = await send(agent, prompt, { cwd, onMessage: console.log });
//
// This file needs only @cursor/sdk. Its types are in the .d.mts file beside it.

import { setTimeout as sleep } from "node:timers/promises";

/**
 * @typedef {import("@cursor/sdk").Run} Run
 * @typedef {import("./guard.mjs").GuardOptions} GuardOptions
 * @typedef {import("./guard.mjs").SendOptions} SendOptions
 * @typedef {object} State
 * @property {Run} run
 * @property {GuardOptions} options
 * @property {boolean} stopped
 * @property {boolean} released
 * @property {boolean} worthResending
 * @property {number} readAt
 * @property {number} sightings
 * @property {boolean} [looking]
 * @property {boolean} [isInStore]
 * @property {string} [agentVersion]
 * @property {Awaited<ReturnType<typeof locate>>} [store]
 */

const RESUME =
  "Your last turn was interrupted. Check what is already done, then carry on from there. " +
  "The request was:\n\n";

// The first class with a match wins. Any other error is never resent.
/** @type {Record<string, string[]>} */
// prettier-ignore
const ERROR_CLASSES = {
  "permanent": [
    "invalid api key", "invalid user api key", "bad_api_key", "bad_user_api_key",
    "[permission_denied]", "account closed", "account_closed", "account has been",
    "account is suspended", "account suspended", "account is disabled", "suspicious",
    "too many computers", "free trial", "free plan", "current plan", "upgrade_required",
    "pro_user_only", "out of usage", "usage limit", "usage_limit", "spend limit", "spending limit",
    "hard limit", "usage-based pricing", "usage_pricing", "invoice", "payment", "billing",
    "subscription", "your region", "your country", "unsupported region", "unsupported_region",
    "invalid model", "invalid_model", "bad_model_name", "model name is not valid",
    "model not available", "model not found", "model blocked", "model_blocked", "included model",
    "cannot use this model", "no longer supported", "no_longer_supported", "max mode required",
    "max_mode_required", "nghttp2_frame_size_error", "repeated resume attempts made no progress"
  ],
  "once": [
    "protocol error", "database is locked", "authentication error", "error_not_logged_in",
    "[unauthenticated]"
  ],
  "capacity": [
    "resource_exhausted", "high load", "high demand", "overloaded", "at capacity", "rate limit",
    "rate_limit", "too many requests", "enhance_your_calm"
  ],
  "transient": [
    "deadline", "timed out", "[unavailable]", "[internal]", "connection stalled",
    "connection_stalled", "connection failed", "connection aborted", "connection closed",
    "connection reset", "network error", "network_error", "network request failed", "fetch failed",
    "socket hang up", "socket disconnected", "premature close", "nghttp2", "http/2", "http2_",
    "err_stream", "und_err_", "econn", "etimedout", "epipe", "ecanceled", "enotfound", "eai_again",
    "ehostunreach", "enetunreach", "enetdown", "bad gateway", "service unavailable",
    "gateway timeout", "unable to reach", "trouble connecting", "temporar", "try again in",
    "try again later", "try again shortly"
  ]
};
const MAX_BACKOFF = 300;
const CAPACITY_SPAN = 1800;
const POLL_MS = 250;
// With more guards than this, they take turns, and each still gets one within two seconds.
const LOOKS_PER_POLL = 12;
const POLLS_PER_ROUND = 8;
const WARN_AFTER_MS = 2000;
const warned = new Set();

/**
 * The SDK's `Agent`, and the options with which it finds the agent's store.
 * @param {GuardOptions} options
 */
async function locate({ cwd = process.cwd(), store, Agent }) {
  Agent ??= (await import("@cursor/sdk")).Agent;
  return {
    Agent,
    where: { runtime: /** @type {const} */ ("local"), cwd, ...(store && { store }) },
  };
}

/** @param {string} place @param {any} error */
function warnOnce(place, error) {
  if (warned.has(place)) return;
  warned.add(place);
  console.warn(
    `The watchdogd guard for ${place} cannot read the run (${error?.message ?? error}); ` +
      "pass the agent's cwd or store. The run goes on unguarded.",
  );
}

/**
 * Every guard of this program, the one that has waited longest for a look first.
 * @type {Set<State>}
 */
const guards = new Set();
/** @type {ReturnType<typeof setInterval> | undefined} */
let timer;

/** @param {Run} run @param {GuardOptions} options */
function start(run, options) {
  const flags = { stopped: false, released: false, worthResending: false };
  /** @type {State} */
  const state = { run, options, ...flags, readAt: performance.now(), sightings: 0 };
  guards.add(state);
  timer ??= setInterval(poll, POLL_MS).unref();
  return state;
}

/** @param {State} state */
function isWatching(state) {
  return !state.stopped && state.run.status === "running";
}

function poll() {
  let looks = Math.max(LOOKS_PER_POLL, Math.ceil(guards.size / POLLS_PER_ROUND));
  for (const state of [...guards]) {
    if (!isWatching(state)) {
      guards.delete(state);
    } else if (!state.looking && (state.sightings > 0 || looks-- > 0)) {
      guards.delete(state);
      guards.add(state);
      void look(state);
    }
  }
  if (guards.size > 0) return;
  clearInterval(timer);
  timer = undefined;
}

/** @param {State} state */
async function look(state) {
  state.looking = true;
  try {
    const stored = await runIfChanged(state);
    state.readAt = performance.now();
    if (!stored) return;
    // Twice, because the store hears of the run's own end a moment before its handle does.
    state.sightings =
      stored.status === "running" || stored.status === "finished" ? 0 : state.sightings + 1;
    if (state.sightings < 2 || !isWatching(state)) return;
    // An expiry, or a cancel with an error, means that another program took over.
    state.worthResending = stored.status === "cancelled" && !stored.error;
    state.released = true;
    await state.run.cancel();
    state.stopped = true;
  } catch (error) {
    const place = state.options.cwd ?? process.cwd();
    if (performance.now() - state.readAt > WARN_AFTER_MS) warnOnce(place, error);
  } finally {
    state.looking = false;
  }
}

/**
 * The SDK finds a run by going through every agent, so the cheap question about its agent comes first.
 * @param {State} state
 */
async function runIfChanged(state) {
  const { Agent, where } = (state.store ??= await locate(state.options));
  const agent = state.isInStore ? await Agent.get(state.run.agentId, where) : undefined;
  const version = agent && `${agent.status} ${agent.lastModified}`;
  if (version && version === state.agentVersion && state.sightings === 0) return undefined;
  const stored = await Agent.getRun(state.run.id, where);
  Object.assign(state, { isInStore: true, agentVersion: version });
  return stored;
}

/**
 * Until the run ends or `stop()` is called, a cancel from outside releases `stream()` and `wait()`.
 * @param {Run} run @param {GuardOptions} options
 */
export function guard(run, options = {}) {
  const state = start(run, options);
  const stop = () => {
    state.stopped = true;
  };
  return {
    stop,
    [Symbol.dispose ?? Symbol.for("Symbol.dispose")]: stop,
    get released() {
      return state.released;
    },
  };
}

/**
 * The class of a run's error. A cancel from outside is as worth resending as a transient one.
 * @param {import("@cursor/sdk").RunResult} result
 * @param {string | undefined} error @param {State} state
 */
function classify(result, error, state) {
  if (result.status === "cancelled" && state.worthResending) return "transient";
  if (result.status !== "error") return undefined;
  const text = (result.error?.message ?? error ?? "").toLowerCase();
  return Object.keys(ERROR_CLASSES).find((name) =>
    ERROR_CLASSES[name].some((s) => text.includes(s)),
  );
}

/**
 * In seconds; undefined if there is to be no resend.
 * @param {string | undefined} errorClass @param {number} resends @param {SendOptions} options
 */
function waitBeforeResend(errorClass, resends, { attempts = 3, backoff = 1, maxBackoff }) {
  /** @type {Record<string, number>} */
  const limits = { transient: attempts, capacity: attempts, once: Math.min(attempts, 1) };
  const limit = limits[errorClass ?? ""] ?? 0;
  if (resends >= limit) return undefined;
  const slow = errorClass === "capacity";
  // So that the doubling waits add up to the span, scaled by `backoff`.
  const first = slow ? (backoff * CAPACITY_SPAN) / (2 ** Math.min(limit, 10) - 1) : backoff;
  const longest = maxBackoff ?? (slow ? CAPACITY_SPAN : MAX_BACKOFF);
  return Math.min(first * 2 ** resends, longest) * (0.75 + Math.random() / 4);
}

/**
 * Whether someone else has sent on the agent since this run.
 * @param {Run} run @param {GuardOptions} options
 */
async function superseded(run, options) {
  try {
    const { Agent, where } = await locate(options);
    const runs = [];
    /** @type {string | undefined} */
    let cursor;
    do {
      const page = await Agent.listRuns(run.agentId, { ...where, cursor });
      runs.push(...page.items);
      cursor = page.nextCursor;
    } while (cursor);
    const createdAt = runs.find((each) => each.id === run.id)?.createdAt ?? Infinity;
    return runs.some((each) => (each.createdAt ?? 0) > createdAt);
  } catch {
    return false;
  }
}

/** @param {Run} run @param {SendOptions} options */
async function follow(run, options) {
  const state = start(run, options);
  const cancel = () => run.cancel().catch(() => {});
  options.signal?.addEventListener("abort", cancel);
  try {
    if (options.signal?.aborted) await cancel();
    await options.onRun?.(run);
    let error;
    for await (const message of run.stream()) {
      if (message.type === "status" && message.status === "ERROR") error = message.message;
      await options.onMessage?.(message);
    }
    const result = await run.wait();
    return { result, errorClass: classify(result, error, state) };
  } catch (raised) {
    await cancel();
    throw raised;
  } finally {
    state.stopped = true;
    options.signal?.removeEventListener("abort", cancel);
  }
}

/**
 * Send a prompt, read its stream to the end under a guard, and send again where that helps.
 * @param {import("@cursor/sdk").SDKAgent} agent
 * @param {import("@cursor/sdk").SDKUserMessage | string} prompt @param {SendOptions} options
 */
export async function send(agent, prompt, options = {}) {
  const { signal } = options;
  signal?.throwIfAborted();
  // The request is repeated, because a run that broke early has not saved it.
  const again =
    typeof prompt === "string" ? RESUME + prompt : { ...prompt, text: RESUME + prompt.text };
  // A repeated key would fetch the old run, and `force` could expire a healthy one.
  const { idempotencyKey, ...rest } = options.options ?? {};
  const againWith = rest.local ? { ...rest, local: { ...rest.local, force: undefined } } : rest;

  let run = await agent.send(prompt, options.options);
  for (let resends = 0; ; resends++) {
    const { result, errorClass } = await follow(run, options);
    const seconds = waitBeforeResend(errorClass, resends, options);
    if (seconds === undefined) return result;
    await sleep(seconds * 1000, undefined, { signal }).catch(() => {});
    if (signal?.aborted || (await superseded(run, options))) return result;
    try {
      run = await agent.send(again, againWith);
    } catch (raised) {
      if (String(raised).includes("already has active run")) return result;
      throw raised;
    }
  }
}
