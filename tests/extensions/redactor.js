// A privacy filter on the final payload.

export const SECRET = "hunter2_secret_value";

function redact(value) {
  if (typeof value === "string") return value.replaceAll(SECRET, "[hidden]");
  if (Array.isArray(value)) return value.map(redact);
  // Google's payload holds an AbortSignal, which a copy would break.
  if (value?.constructor?.name !== "Object") return value;
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, redact(field)]));
}

export default function (pi) {
  pi.on("before_provider_request", ({ payload }) => redact(payload));
}
