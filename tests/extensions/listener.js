// Writes the name of each compaction event to stderr.

export default function (pi) {
  for (const name of ["session_before_compact", "session_compact"]) pi.on(name, () => void console.error(name));
}
