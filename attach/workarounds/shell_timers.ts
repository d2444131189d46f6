import { isCalledBySdk } from "../loaders/this_file";
import { HOUR } from "../util";

/** The SDK leaves a day-long timer after a background shell, which keeps the program alive. */
export function unrefShellTimers(): void {
  globalThis.setTimeout = new Proxy(setTimeout, {
    apply(real, self, given) {
      const timer = Reflect.apply(real, self, given);
      if (given[1] >= HOUR && isCalledBySdk()) timer?.unref?.();
      return timer;
    },
  });
}
