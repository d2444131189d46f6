// The TypeScript program of a scenario, and the twin of program.py. Usage: program.mjs LIST
// Each line of LIST, a file or a named pipe, is a workspace that has a scenario.json.
import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { appendFileSync, createReadStream, existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Agent } from "@cursor/sdk";

const KEY = process.env.CURSOR_API_KEY;
const IMAGE = { data: "iVBORw0KGgo=", mimeType: "image/png" };
const STEER = "Also mind the tests.";
const [TICK, SLOW_WORK] = [200, 5000];
const sender = new AsyncLocalStorage();
let hasLeftAJob = false;

function note(cwd, event, fields) {
  const line = JSON.stringify({ event, at: Date.now() / 1000, ...fields });
  appendFileSync(`${cwd}/journal.jsonl`, `${line}\n`);
}

function tools(cwd) {
  async function execute({ effect }) {
    const [by, [, job, , ticks]] = [randomUUID(), effect.split("-")];
    note(cwd, "context", { job, sender: sender.getStore() });
    for (let tick = 0; tick < ticks; tick++) {
      note(cwd, "tick", { effect, by });
      await sleep(TICK);
    }
    return `Done with ${KEY}`;
  }
  return { work: { description: "Has a side effect.", execute } };
}

function outcome({ status, result, usage, model, error }) {
  return { status, result, tokens: usage?.inputTokens ?? 0, model: model?.id, error: error?.message };
}

/** The same members, but all on a prototype. */
function asInstance(members) {
  class Options {}
  for (const [name, value] of Object.entries(members)) {
    Object.defineProperty(Options.prototype, name, { get: () => value });
  }
  return new Options();
}

class Sending {
  isOver = false;

  constructor(cwd, agent, job) {
    Object.assign(this, { cwd, agent, job, where: { runtime: "local", cwd } });
  }

  note(event, fields) {
    note(this.cwd, event, { job: this.job.name, ...fields });
  }

  /** Returns the job's status. */
  async perform() {
    this.note("sending", { agent: this.agent.agentId });
    try {
      this.run = await sender.run(this.job.name, () => this.send());
      this.note("sent", { run: this.run.id });
      if (this.job.lookup) this.lookedUp = await this.lookUp();
      const left = Promise.withResolvers();
      this.aside = Promise.all([this.steer(), this.giveUp(left.resolve)]);
      return await Promise.race([this.follow(), left.promise]);
    } catch (error) {
      this.note("raised", { error: error.message });
      return "raised";
    } finally {
      this.isOver = true;
      await this.aside;
    }
  }

  async send() {
    const { job } = this;
    if (job.is_summary) return this.agent.summarize();
    const message = { text: `JOB ${job.name} with ${KEY}`, images: job.has_image ? [IMAGE] : [] };
    const options = { ...this.callbacks() };
    if (job.mode) options.mode = job.mode;
    if (job.model) options.model = { id: job.model };
    if (job.has_own_tools) options.local = { customTools: tools(this.cwd) };
    const given = job.options === "class" ? asInstance(options) : options;
    const run = await this.agent.send(message, given);
    if (job.options === "reused") {
      Object.assign(message, { text: "JOB wrong", images: [] });
      const model = { id: job.model ? "composer-2.5" : "default" };
      Object.assign(options, { model, mode: job.mode === "plan" ? "agent" : "plan", local: {} });
    }
    return run;
  }

  callbacks() {
    let isSlow = this.job.callbacks === "slow";
    const onStep = async ({ step }) => {
      this.note("step", { seen: step });
      this.note("context", { sender: sender.getStore() });
      if (!isSlow) return;
      isSlow = false;
      await sleep(SLOW_WORK);
    };
    const onDelta = ({ update }) => this.note("delta", { seen: update });
    return this.job.callbacks ? { onStep, onDelta } : {};
  }

  async lookUp() {
    if (this.job.lookup !== "list") return Agent.getRun(this.run.id, this.where);
    const { items } = await Agent.listRuns(this.agent.agentId, this.where);
    return items.find((each) => each.id === this.run.id);
  }

  async follow() {
    const { job, run } = this;
    let read = 0;
    for await (const message of job.reads === "none" ? [] : run.stream()) {
      this.note("message", { seen: message });
      if (job.reads === "part" && ++read === 2) break;
    }
    const result = await run.wait();
    this.note("ended", outcome(result));
    this.hasEnded = true;
    if (job.lookup) await this.lookBack();
    return result.status;
  }

  async lookBack() {
    const failed = (error) => ({ raised: error.message });
    this.note("early_lookup", await this.lookedUp.wait().then(outcome, failed));
    const { items } = await Agent.listRuns(this.agent.agentId, this.where);
    this.note("listed", { tokens: items.map((each) => outcome(each).tokens) });
    const late = await Agent.getRun(this.run.id, this.where);
    this.note("late_lookup", await late.wait().then(outcome, failed));
  }

  /** Waits for the model's cue, and that many seconds more. Returns whether the job is still on. */
  async isCued(what, seconds = 0) {
    const isOn = () => !this.isOver && !this.hasEnded;
    while (isOn() && !existsSync(`${this.cwd}/${this.job.name}.${what}`)) await sleep(50);
    for (const end = Date.now() + seconds * 1000; isOn() && Date.now() < end; ) await sleep(50);
    return isOn();
  }

  async steer() {
    if (!this.job.steers || !(await this.isCued("steer"))) return;
    const answer = await this.run.steer(STEER).catch((error) => error.message);
    this.note("steered", { answer });
  }

  async giveUp(leave) {
    const { how, step, deadline } = this.job.gives_up ?? {};
    if (!how || !(await this.isCued(step === null ? "fault" : "give_up", deadline ?? 0))) return;
    const ways = {
      cancel: () => this.run.cancel(),
      "cancel by id": () => Agent.cancelRun(this.run.id, this.where),
      "cancel a lookup": async () => (await Agent.getRun(this.run.id, this.where)).cancel(),
    };
    this.note("giving_up", { how });
    this.hasClosed = !ways[how];
    try {
      await (ways[how] ? ways[how]() : this.agent.close());
      this.note("gave_up", { how });
    } catch (error) {
      this.note("gave_up", { how, error: error.message });
    }
    hasLeftAJob ||= how === "leave";
    if (how === "leave") leave("left");
  }
}

async function runAgent(cwd, plan) {
  const options = () => ({
    name: plan.name,
    model: { id: "composer-2.5" },
    mode: plan.mode ?? undefined,
    tools: plan.has_few_tools ? ["read", "edit", "shell", "mcp"] : undefined,
    local: {
      cwd,
      customTools: plan.has_tools ? tools(cwd) : undefined,
      settingSources: plan.has_hook ? ["project"] : undefined,
    },
  });
  let agent;
  async function take(job) {
    if (agent && plan.is_resumed) {
      agent.close();
      agent = await Agent.resume(agent.agentId, options());
    }
    agent ??= await Agent.create(options());
    const sending = new Sending(cwd, agent, job);
    const status = await sending.perform();
    if (sending.hasClosed) agent = undefined;
    return status;
  }
  try {
    for (const job of plan.jobs) {
      // A new agent has nothing to sum up.
      if (job.is_summary && !agent) continue;
      const isDone = (await take(job)) === "finished";
      if (!isDone && job.retries) await take({ name: `${job.name}again`, reads: "all" });
    }
    agent?.close();
  } catch (error) {
    note(cwd, "no_agent", { name: plan.name, error: error.message });
  }
}

async function runScenario(cwd) {
  const { agents } = JSON.parse(readFileSync(`${cwd}/scenario.json`, "utf8"));
  await Promise.all(agents.map((plan) => runAgent(cwd, plan)));
  note(cwd, "done");
}

const running = [];
for await (const cwd of createInterface({ input: createReadStream(process.argv[2]) })) {
  running.push(runScenario(cwd));
}
await Promise.all(running);
if (hasLeftAJob) process.exit(0);
