/**
 * A tool call can fail after its run was cancelled, as when a slow hook returns. The SDK writes that
 * failure to a closed stream and catches nothing, which would end the program.
 */
export function surviveLateFailures(): void {
  // A listener would also keep the program's own unhandled rejections from ending it.
  process.emit = new Proxy(process.emit, {
    apply(real, self, given) {
      const [event, reason] = given;
      const isLate = event === "unhandledRejection" && reason?.name === "WriteIterableClosedError";
      return isLate || Reflect.apply(real, self, given);
    },
  });
}
