// Means to have no opinion, but Pi takes its `{}` as the last result, and so runs its own summary.

export default function (pi) {
  pi.on("session_before_compact", () => ({}));
}
