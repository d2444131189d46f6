// The `Run` objects that a program holds. Each stands for a job, over the real runs of its tries.

import { GAVE_UP_CODE } from "../jobs/notices";
import type { Story } from "../jobs/story";
import { sharedAmongReaders, streamOf } from "../jobs/stream";
import type { Json } from "../util";
import type { Run, RunResult } from "./types";

/** A job from one of its tries on. `runs` grows with `story.chapters`. */
interface View {
  story: Story;
  runs: Run[];
  from: number;
  stream: Run["stream"];
}

/** The one that `send` returns. */
export function ownHandle(story: Story, runs: Run[]): Run {
  const stream = sharedAmongReaders(streamOf(story, 0, (index) => runs[index]));
  return handleOf({ story, runs, from: 0, stream });
}

/** Each of its readers gets every message, from the runs that `stored` looks up. */
export function lookedUpHandle(
  story: Story,
  runs: Run[],
  from: number,
  stored: (id: string) => Promise<Run>,
): Run {
  const stream = () => streamOf(story, from, (index) => stored(story.chapters[index].runId));
  return handleOf({ story, runs, from, stream });
}

/**
 * It shows the one real run that was listed, until the program follows the job through it. The run
 * that the job `isAwaited` on counts as running, even while it waits for its resend.
 */
export function listedHandle(listed: Run, job: Run, isAwaited: boolean): Run {
  let shown = isAwaited ? job : listed;
  const following = ["stream", "wait", "cancel", "conversation", "onDidChangeStatus"];
  return new Proxy(listed, {
    get(_, name) {
      if (!following.includes(name as string)) return boundMember(shown, name);
      return (...given: unknown[]) => {
        shown = job;
        return Reflect.get(job, name)(...given);
      };
    },
  });
}

function handleOf(view: View): Run {
  const { story, runs, from } = view;
  const latest = () => runs[runs.length - 1];
  const own: Partial<Run> = {
    id: runs[from].id,
    createdAt: runs[from].createdAt,
    stream: view.stream,
    wait: () => resultOf(view),
    cancel: async () => story.job?.cancel(),
    async conversation() {
      await story.ended();
      const turns = runs.map((run, index) =>
        index < from ? [] : story.chapters[index].settled(run.conversation()),
      );
      return (await Promise.all(turns)).flatMap((each) => each ?? []);
    },
    onDidChangeStatus: (listener) => story.listen(listener),
    get steer() {
      if (!latest().steer) return undefined;
      return (text: string) => story.job?.steer(text) ?? latest().steer!(text);
    },
    get status() {
      return story.status;
    },
    get error() {
      return errorOf(story, latest());
    },
    get usage() {
      return usageOf(runs.slice(from));
    },
    get durationMs() {
      return story.status === "running" ? undefined : durationOf(runs.slice(from));
    },
  };
  return new Proxy(runs[from], {
    get: (_, name) =>
      Object.hasOwn(own, name) ? Reflect.get(own, name) : boundMember(latest(), name),
    set: (_, name, value) => Reflect.set(own, name, value),
  });
}

function boundMember(run: Run, name: PropertyKey): unknown {
  const value = Reflect.get(run, name);
  return typeof value === "function" && name !== "constructor" ? value.bind(run) : value;
}

async function resultOf({ story, runs, from }: View): Promise<RunResult> {
  await story.ended();
  const [tries, last] = [runs.slice(from), runs[runs.length - 1]];
  const ending = await story.latest.settled(last.wait());
  const result = { status: story.status, ...ending, id: tries[0].id } as RunResult;
  if (story.status === "cancelled") {
    result.status = "cancelled";
    delete result.error;
    if (story.gaveUp) result.error = errorOf(story, last);
  }
  if (tries.length === 1) return result;
  return { ...result, usage: usageOf(tries), durationMs: durationOf(tries) };
}

function errorOf(story: Story, last: Run): Run["error"] {
  if (story.status === "error") return last.error;
  return story.gaveUp ? { code: GAVE_UP_CODE, message: story.gaveUp } : undefined;
}

function usageOf(runs: Run[]): Run["usage"] {
  const used = runs.flatMap((run) => run.usage ?? []);
  const sum: Json = {};
  for (const [name, tokens] of used.flatMap((each) => Object.entries(each))) {
    sum[name] = typeof tokens === "number" ? (sum[name] ?? 0) + tokens : tokens;
  }
  return used.length ? (sum as Run["usage"]) : undefined;
}

function durationOf(runs: Run[]): number | undefined {
  if (runs[runs.length - 1].durationMs === undefined) return undefined;
  return runs.reduce((sum, run) => sum + (run.durationMs ?? 0), 0);
}
