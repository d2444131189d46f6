// Wrapping the ways in which a program reaches a run by its id.

import { storyOf } from "../jobs/registry";
import { hasMethods, replaceMethod } from "../util";
import { IS_BRIDGE } from "./bridge";
import { listedHandle, lookedUpHandle } from "./handles";
import type { Run, Sdk } from "./types";

export function wrapLookups({ Agent }: Sdk): void {
  const { getRun, listRuns, cancelRun } = Agent;

  /** The job from that run on, if it is one that we know. `fetched` spares looking runs up again. */
  async function jobFrom(found: Run, where: any, fetched: Run[]): Promise<Run | undefined> {
    const story = storyOf(found?.id);
    if (!story) return undefined;
    const stored = (id: string) => getRun.call(Agent, id, where);
    const ids = story.chapters.map((chapter) => chapter.runId);
    const hasEnded = (run: Run) => run.status !== "running";
    const runs =
      story.job?.runs ??
      (await Promise.all(
        ids.map((id) => fetched.find((run) => run.id === id && hasEnded(run)) ?? stored(id)),
      ));
    return lookedUpHandle(story, runs, ids.indexOf(found.id), stored);
  }

  /**
   * Once a job has ended, its runs are history. But the bridge gives a listed run the place of the
   * Python program's own handle, so there it must still lead to the whole job.
   */
  async function asListed(run: Run, where: any, page: Run[]): Promise<Run> {
    const job = IS_BRIDGE || storyOf(run?.id)?.job ? await jobFrom(run, where, page) : undefined;
    if (!job) return run;
    return listedHandle(
      run,
      job,
      job.status === "running" && storyOf(run.id)?.latest.runId === run.id,
    );
  }

  const wrapped: Pick<Sdk["Agent"], "getRun" | "listRuns" | "cancelRun"> = {
    async getRun(id, where) {
      const found = await getRun.call(Agent, id, where);
      return (await jobFrom(found, where, [found])) ?? found;
    },
    async listRuns(agentId, where) {
      const page = await listRuns.call(Agent, agentId, where);
      if (!page?.items) return page;
      const items = await Promise.all(page.items.map((run) => asListed(run, where, page.items)));
      return { ...page, items };
    },
    cancelRun: (id, where) => storyOf(id)?.job?.cancel() ?? cancelRun.call(Agent, id, where),
  };
  for (const [name, method] of Object.entries(wrapped)) {
    if (hasMethods(Agent, [name])) replaceMethod(Agent, name, method);
  }
}
