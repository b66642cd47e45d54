// Drives Pi's TUI in a tmux server of its own.

import { execFileSync } from "node:child_process";
import { until } from "./rpc.js";

export class Tui {
  constructor(socket, command, { cwd, env, columns = 80, rows = 50 }) {
    this.tmux = (...args) =>
      execFileSync("tmux", ["-u", "-f", "/dev/null", "-S", socket, ...args], { env, encoding: "utf8" });
    this.tmux("new-session", "-d", "-x", String(columns), "-y", String(rows), "-c", cwd, ...command);
  }

  screen(...flags) {
    return this.tmux("capture-pane", "-p", "-J", ...flags);
  }

  async sees(pattern) {
    try {
      return await until(() => this.screen().match(pattern), String(pattern), 45_000);
    } catch (error) {
      throw new Error(`${error.message}\n${this.screen()}`);
    }
  }

  keys(...keys) {
    this.tmux("send-keys", ...keys);
  }

  /** As a paste, which opens no completion menu. */
  enter(text) {
    this.tmux("set-buffer", "--", text);
    this.tmux("paste-buffer", "-p");
    this.keys("Enter");
  }

  close() {
    const pid = Number(this.tmux("display-message", "-p", "#{pane_pid}"));
    this.tmux("kill-server");
    // After a mere hang-up Pi goes on writing to its home, which is about to be removed.
    try {
      if (pid > 0) process.kill(pid, "SIGKILL");
    } catch (error) {
      if (error.code !== "ESRCH") throw error;
    }
  }
}
