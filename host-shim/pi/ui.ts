// What the user sees and presses.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Component, isKeyRelease, matchesKey } from "@earendil-works/pi-tui";
import type { Level } from "./generated.ts";
import { trimTranscript } from "./private.ts";

export const UI_KEY = "forefold";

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

export function trimRenderedTranscript(ctx: ExtensionContext, keep: number): void {
  // A widget's factory is the one public way to the component tree.
  ctx.ui.setWidget(UI_KEY, (tui): Component => {
    if (trimTranscript(tui, keep)) tui.requestRender(true);
    return { render: () => [], invalidate: () => {} };
  });
  ctx.ui.setWidget(UI_KEY, undefined);
}
