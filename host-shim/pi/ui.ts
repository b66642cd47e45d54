// What the user sees and presses.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Component, isKeyRelease, matchesKey } from "@earendil-works/pi-tui";
import type { Level } from "./generated.ts";

export const UI_KEY = "forefold";
const MAX_LAYOUT_DEPTH = 4;

export function notify(ctx: ExtensionContext, text: string, level: Level = "warning"): void {
  if (ctx.hasUI) ctx.ui.notify(text, level);
  else console.error(text);
}

/** Calls `act` on a key press, which still reaches its usual target. Returns a function that stops listening. */
export function onKey(ctx: ExtensionContext, key: "escape" | "any", act: () => void): () => void {
  return ctx.ui.onTerminalInput((data) => {
    if (!isKeyRelease(data) && (key === "any" || matchesKey(data, key))) act();
    return undefined;
  });
}

/** Removes all but `keep` blocks above the newest summary. Does nothing on a layout that it does not recognise. */
export function trimTranscript(parent: unknown, keep: number, depth: number = 0): boolean {
  const { children } = parent as { children?: object[] };
  if (!Array.isArray(children) || depth > MAX_LAYOUT_DEPTH) return false;
  const summary = children.findLastIndex((child) => child.constructor.name === "CompactionSummaryMessageComponent");
  if (summary < 0) return children.some((child) => trimTranscript(child, keep, depth + 1));
  return children.splice(0, Math.max(0, summary - keep)).length > 0;
}

export function trimRenderedTranscript(ctx: ExtensionContext, keep: number): void {
  // A widget's factory is the one public way to the component tree.
  ctx.ui.setWidget(UI_KEY, (tui): Component => {
    if (trimTranscript(tui, keep)) tui.requestRender(true);
    return { render: () => [], invalidate: () => {} };
  });
  ctx.ui.setWidget(UI_KEY, undefined);
}
