// Prints each benchmark as a Markdown table. docs/benchmarks.md has the method.

import { cpus } from "node:os";

const ALL = ["bill", "loop", "recorded", "rows", "turn", "startup", "blocks", "growth", "files", "digest", "llama"];
const chosen = process.argv.length > 2 ? process.argv.slice(2) : ALL;
if (!chosen.every((name) => ALL.includes(name))) throw new Error(`The benchmarks are: ${ALL.join(", ")}`);

console.log(`${cpus().length} × ${cpus()[0].model}, Node ${process.versions.node}`);
for (const name of chosen) {
  const rows = await (await import(`./${name}.js`)).default();
  const line = (cells) => console.log(`| ${cells.join(" | ")} |`);
  console.log(`\n## ${name}\n`);
  if (rows.length === 0) console.log("Skipped: its input is absent.");
  else [Object.keys(rows[0]), Object.keys(rows[0]).map(() => "---"), ...rows.map(Object.values)].forEach(line);
}
