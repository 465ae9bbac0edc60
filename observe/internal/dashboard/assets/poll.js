const periodMs = 1000;
// Even a slow server gets a rest between two requests.
const restMs = 250;
const timeoutMs = 10_000;

// poll fetches JSON for ever, one request at a time, and only while the page can be seen.
export async function poll(path, onAnswer, onFailure) {
	// Fetch refuses a URL with credentials, which one relative to the page's could inherit.
	const url = new URL(path, location.origin + location.pathname);
	for (;;) {
		while (document.hidden) {
			await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
		}
		const began = performance.now();
		try {
			onAnswer(await fetchJSON(url));
		} catch (error) {
			onFailure(error);
		}
		await new Promise((resolve) => setTimeout(resolve, Math.max(began + periodMs - performance.now(), restMs)));
	}
}

async function fetchJSON(url) {
	const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(timeoutMs) }).catch(explain);
	if (!response.ok) throw new Error(`it answered with status ${response.status}`);
	return response.json().catch(explain);
}

function explain({ name }) {
	const reasons = { TimeoutError: "it did not answer in time", SyntaxError: "its answer is not JSON" };
	throw new Error(reasons[name] ?? "it cannot be reached");
}
