// Whether one try is connected to the service, or the SDK is between two attempts at that.

export class Connection {
  /** The SDK does not report its retries, and only its streams can tell. */
  static areWatched = false;
  private openStreams = 0;
  private isRetrying = false;

  /** False too where we cannot tell. */
  get isUp(): boolean {
    return !this.isRetrying && (this.openStreams > 0 || !Connection.areWatched);
  }

  sdkReports(state: string): void {
    this.isRetrying = state === "reconnecting";
  }

  /** Returns the function to call when it closes. */
  streamOpened(): () => void {
    this.openStreams++;
    return () => {
      this.openStreams--;
      this.isRetrying = true;
    };
  }

  /** A new stream is known to work only once something has come over it. */
  modelAnswered(): void {
    this.isRetrying = false;
  }
}
