// Watchdogd's orders. Each comes on a connection of its own, as one line, and gets one line back.

import type { Socket } from "node:net";
import type { Job } from "../jobs/job";
import { countLostTime, hasJustWoken } from "../jobs/lost_time";
import { jobOf } from "../jobs/registry";
import { startOf } from "../jobs/start";
import { apiKeys, withoutKeys } from "../secrets";
import { type Json, remember, SECOND } from "../util";
import { asLine, onMessage } from "./folder";
import { resumptionOf } from "./resumption";
import { statesOfAll } from "./state";

const OUTCOMES_KEPT = 1000;

/** By the id that watchdogd's ledger gave the order. */
const outcomes = new Map<number, Json>();
const DONE = { outcome: "done" };
const calledOff = (reason: string) => ({ outcome: "called_off", reason });
const NOT_AWAITED = calledOff("The run's program is no longer waiting for it.");

/** The job whose latest run this is, unless it has ended. */
function awaitedJob(runId: string): Job | undefined {
  const job = jobOf(runId);
  return job?.run.id === runId && job.state !== "ended" ? job : undefined;
}

const ORDERS: Record<string, (order: Json) => Promise<Json>> = {
  /** With `hold` a resend is to follow. */
  async cancel({ run, pulses, hold, why }) {
    const job = awaitedJob(run) ?? startOf(run);
    if (!job) return NOT_AWAITED;
    if (pulses !== null && (pulses !== job.pulses || hasJustWoken())) {
      return calledOff("The run woke up, so it was left alone.");
    }
    await job.interrupt(hold === true ? undefined : String(why ?? "it cancelled the run"));
    return DONE;
  },

  /** `beside` has the ids of the work in flight that the gate has seen, and allows. */
  async resend({ run, prompt, repeat, beside }) {
    const start = startOf(run);
    if (start?.state === "waiting") return { ...DONE, new_run: start.resend() };
    const job = awaitedJob(run);
    if (job?.state !== "waiting") return NOT_AWAITED;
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
    if (job?.state !== "running") return NOT_AWAITED;
    if (typeof text !== "string" || !job.run.steer) throw new Error("it cannot steer");
    const answer = await job.run.steer(text);
    return { ...DONE, reason: typeof answer === "string" ? answer : answer.outcome };
  },

  async probe({ run, seconds }) {
    const job = awaitedJob(run);
    if (job?.state !== "waiting") return NOT_AWAITED;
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
  },
};

async function answer(order: Json): Promise<Json> {
  const { order: name, id, expires } = order;
  if (name === "state") {
    countLostTime();
    return { runs: statesOfAll(Object.keys(ORDERS)) };
  }
  const isKnown = name === "settle" || Object.hasOwn(ORDERS, name);
  if (!isKnown || !Number.isInteger(id)) {
    return { outcome: "failed", reason: "it does not know the order" };
  }
  const note = (outcome: Json) => remember(outcomes, id, outcome, OUTCOMES_KEPT);
  // `settle` asks what became of an order, and makes sure that one still on its way does nothing.
  if (!outcomes.has(id) && (name === "settle" || !(Date.now() < expires * SECOND))) {
    note(calledOff("The order did not reach the program in time."));
  }
  if (!outcomes.has(id)) {
    note({ outcome: "under_way" });
    const keys = apiKeys(jobOf(order.run)?.agent.options.apiKey);
    const failed = (error: any) => ({
      outcome: "failed",
      reason: withoutKeys(String(error?.message), keys),
    });
    note(await ORDERS[name](order).catch(failed));
  }
  return outcomes.get(id) ?? NOT_AWAITED;
}

export function takeOrder(socket: Socket): void {
  socket.unref().on("error", () => {});
  onMessage(socket, (order) => {
    answer(order).then(
      (reply) => socket.end(asLine(reply)),
      () => socket.destroy(),
    );
  });
}
