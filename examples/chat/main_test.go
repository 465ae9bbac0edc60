package main

import (
	"errors"
	"io"
	"net/url"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/rota/rota/examples/internal/serve"
	"github.com/rota/rota/internal/testing/browser"
	"github.com/rota/rota/internal/testing/rig"
)

func TestTwoGuestsChatInChromiumAndMarkupStaysText(t *testing.T) {
	const markup = `<img src=x onerror="document.title='run'"> &amp; <b>é €</b>`
	b := browser.Start(t)
	r := &rig.Rig{T: t, Logs: &rig.Logs{}}
	home := "http://" + serve.Site(r, routes).String()
	first := b.Open(t, home)
	first.AwaitText("#status", "You are guest-1")
	second := b.Open(t, home)
	second.AwaitText("#status", "You are guest-2")

	first.Enter("Is anybody there?")
	second.AwaitText("bdi", "Is anybody there?")
	second.Enter(markup)
	first.AwaitText("bdi", "Is anybody there?|"+markup)
	first.AwaitText(".own b", "guest-1")
	second.AwaitText(".own bdi", markup)

	second.Close()
	first.AwaitText(".notice", "guest-1 joined|guest-2 joined|guest-2 left")
	if got := first.Evaluate(`performance.getEntriesByType("resource").map(e => e.name).join()`); got != home+"/chat.js" {
		t.Errorf("the page loaded %s", got)
	}
	first.SaveScreenshot()

	first.Evaluate(`{
		const socket = new WebSocket("ws://" + location.host + "/ws");
		socket.onopen = () => socket.send(new Uint8Array(1));
		socket.onclose = (e) => { document.title = e.code + " " + e.wasClean; };
		"";
	}`)
	first.AwaitText("title", "1003 true") // the browser takes the server's closing handshake for a clean one
}

func TestFloodIsSlowedAndBinaryIsRefused(t *testing.T) {
	rig.Simulate(t, rig.Seed(t), rig.Choppy, func(r *rig.Rig) {
		client := r.Dial(serve.Site(r, routes))
		socket := struct {
			io.Reader
			io.Writer
		}{client, client}
		early, _, err := ws.Dialer{}.Upgrade(client, &url.URL{Host: "test", Path: "/ws"})
		if r.Must(err); early != nil {
			socket.Reader = early
		}
		expect := func(want string) {
			if got, err := wsutil.ReadServerText(socket); err != nil || string(got) != want {
				r.Fatalf("got %s, %v; want %s", got, err, want)
			}
		}
		expect(`{"kind":"welcome","guest":"guest-1"}`)
		expect(`{"kind":"joined","guest":"guest-1"}`)
		begun := time.Now()
		for range 3 * linesPerSecond {
			r.Must(wsutil.WriteClientText(socket, []byte(`","guest":"guest-2`)))
			expect(`{"kind":"said","guest":"guest-1","text":"\",\"guest\":\"guest-2"}`)
		}
		if took := time.Since(begun).Round(time.Second); took != 2*time.Second {
			r.Errorf("the flood took %v on the virtual clock", took)
		}
		r.Must(wsutil.WriteClientBinary(socket, nil))
		_, err = wsutil.ReadServerText(socket)
		if closed, _ := errors.AsType[wsutil.ClosedError](err); closed.Code != ws.StatusUnsupportedData {
			r.Errorf("a binary message got %v", err)
		}
	})
}
