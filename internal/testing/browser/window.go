package browser

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
)

// pause is between two looks at a page, which needs the processor too.
const pause = 10 * time.Millisecond

// Window is one page. Its methods fail the test if the browser reports an error.
type Window struct {
	b               *Browser
	r               *rig.Rig
	target, session string
	requests        []string
	complaints      []string
	loadErrors      []string
}

// Open loads url in a new window of t's, where the scripts run before the page's own.
func (b *Browser) Open(t *testing.T, url string, scripts ...string) *Window {
	t.Helper()
	w := &Window{b: b, r: &rig.Rig{T: t}}
	w.target = b.call(w.r, "", "Target.createTarget", `"url":"about:blank","newWindow":true`).TargetID
	w.session = b.call(w.r, "", "Target.attachToTarget", fmt.Sprintf(`"targetId":%q,"flatten":true`, w.target)).SessionID
	b.windows[w.session] = w
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		w.call(domain+".enable", "")
	}
	for _, script := range scripts {
		w.call("Page.addScriptToEvaluateOnNewDocument", fmt.Sprintf(`"source":%s`, quote(script)))
	}
	w.call("Page.navigate", fmt.Sprintf(`"url":%s`, quote(url)))
	return w
}

func (w *Window) call(method, params string) result {
	w.r.Helper()
	return w.b.call(w.r, w.session, method, params)
}

func (w *Window) note(event string, params json.RawMessage) {
	switch event {
	case "Network.requestWillBeSent":
		var sent struct{ Request struct{ URL string } }
		w.r.Must(json.Unmarshal(params, &sent))
		w.requests = append(w.requests, sent.Request.URL)
	case "Network.loadingFailed":
		var failed struct{ ErrorText string }
		w.r.Must(json.Unmarshal(params, &failed))
		w.loadErrors = append(w.loadErrors, failed.ErrorText)
	case "Log.entryAdded":
		var logged struct{ Entry struct{ Level string } }
		w.r.Must(json.Unmarshal(params, &logged))
		// The lower levels have remarks on speed, which a busy machine brings about.
		if logged.Entry.Level == "error" || logged.Entry.Level == "warning" {
			w.complaints = append(w.complaints, string(params))
		}
	case "Runtime.exceptionThrown", "Runtime.consoleAPICalled":
		w.complaints = append(w.complaints, string(params))
	}
}

// CheckClean fails the test if the page has asked for a URL that does not begin with home,
// or if its console has anything: an exception, a failed load or a breach of its security policy.
func (w *Window) CheckClean(home string) {
	w.r.Helper()
	w.Evaluate(`""`) // collects the events so far
	for _, url := range w.requests {
		if !strings.HasPrefix(url, home) {
			w.r.Errorf("the page asked for %s, which is outside %s", url, home)
		}
	}
	for _, complaint := range w.complaints {
		w.r.Errorf("the console has %s", complaint)
	}
}

// LoadErrors returns the browser's reason for each request that has failed, such as "net::ERR_CONNECTION_RESET".
func (w *Window) LoadErrors() []string {
	w.r.Helper()
	w.Evaluate(`""`) // collects the events so far
	return w.loadErrors
}

// Evaluate runs a script, whose value must be a string or a promise of one.
func (w *Window) Evaluate(script string) string {
	w.r.Helper()
	return w.call("Runtime.evaluate", fmt.Sprintf(`"expression":%s,"awaitPromise":true`, quote(script))).Result.Value
}

// Await waits until a script has this value.
func (w *Window) Await(script, want string) {
	w.r.Helper()
	deadline := time.Now().Add(rig.Patience)
	for got := w.Evaluate(script); got != want; got = w.Evaluate(script) {
		if time.Now().After(deadline) {
			w.r.Fatalf("%s\n got %q\nwant %q\nconsole: %s", script, got, want, w.complaints)
		}
		time.Sleep(pause)
	}
}

// AwaitText waits until the elements that match selector have this text, joined by "|".
func (w *Window) AwaitText(selector, want string) {
	w.r.Helper()
	w.Await(fmt.Sprintf(`[...document.querySelectorAll(%s)].map(e => e.textContent).join("|")`, quote(selector)), want)
}

// Enter types text where the focus is, and presses Enter.
func (w *Window) Enter(text string) {
	w.r.Helper()
	w.call("Input.insertText", fmt.Sprintf(`"text":%s`, quote(text)))
	w.call("Input.dispatchKeyEvent", `"type":"keyDown","key":"Enter","text":"\r"`)
}

// Hover moves the mouse to the middle of the first element that matches selector.
func (w *Window) Hover(selector string) {
	w.r.Helper()
	w.call("Input.dispatchMouseEvent", `"type":"mouseMoved",`+w.middle(selector))
}

// Click clicks on the first element that matches selector.
func (w *Window) Click(selector string) {
	w.r.Helper()
	click := `"button":"left","clickCount":1,` + w.middle(selector)
	w.call("Input.dispatchMouseEvent", `"type":"mousePressed",`+click)
	w.call("Input.dispatchMouseEvent", `"type":"mouseReleased",`+click)
}

// middle scrolls to an element, and returns its place as the members of a JSON object.
func (w *Window) middle(selector string) string {
	w.r.Helper()
	return w.Evaluate(fmt.Sprintf(`(async () => {
		const element = document.querySelector(%s);
		element.scrollIntoView({block: "center"});
		// The mouse is aimed at what has been painted.
		await new Promise(requestAnimationFrame);
		await new Promise(requestAnimationFrame);
		const box = element.getBoundingClientRect();
		return JSON.stringify({x: box.x + box.width / 2, y: box.y + box.height / 2}).slice(1, -1);
	})()`, quote(selector)))
}

// Resize sets the size of the page, in CSS pixels.
func (w *Window) Resize(width, height int) {
	w.r.Helper()
	w.call("Emulation.setDeviceMetricsOverride", fmt.Sprintf(`"width":%d,"height":%d,"deviceScaleFactor":1,"mobile":false`, width, height))
}

// PreferScheme sets the user's colour scheme: "light" or "dark".
func (w *Window) PreferScheme(scheme string) {
	w.r.Helper()
	w.call("Emulation.setEmulatedMedia", fmt.Sprintf(`"features":[{"name":"prefers-color-scheme","value":%q}]`, scheme))
}

// SetState makes the window "minimized", which hides its page, or "normal".
func (w *Window) SetState(state string) {
	w.r.Helper()
	id := w.b.call(w.r, "", "Browser.getWindowForTarget", fmt.Sprintf(`"targetId":%q`, w.target)).WindowID
	w.b.call(w.r, "", "Browser.setWindowBounds", fmt.Sprintf(`"windowId":%d,"bounds":{"windowState":%q}`, id, state))
}

// Close closes the window.
func (w *Window) Close() {
	w.r.Helper()
	w.call("Page.close", "")
}

// SaveScreenshot writes a PNG to the file that ROTA_SCREENSHOT names, if it is set.
func (w *Window) SaveScreenshot() {
	w.r.Helper()
	if path := os.Getenv("ROTA_SCREENSHOT"); path != "" {
		w.r.Must(os.WriteFile(path, w.call("Page.captureScreenshot", "").Data, 0o600))
	}
}
