// Single requests to the server. Each gives {answer}, or the server's {error, code}.

const PATIENCE_MS = 60_000;

export const get = (url) => request(url, {});

export function post(url, body) {
  return request(url, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
}

async function request(url, options) {
  try {
    const reply = await fetch(url, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
    const body = await reply.json();
    return reply.ok ? { answer: body } : body;
  } catch {
    return { error: "the console's server does not answer", code: "unavailable" };
  }
}
