package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/rota/rota/examples/internal/serve"
	"github.com/rota/rota/internal/testing/browser"
	"github.com/rota/rota/internal/testing/redistest"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/redis"
	"github.com/rota/rota/server"
)

func site(r *rig.Rig, broker server.Broker) server.Handler {
	h, err := routes(broker)
	r.Must(err)
	return h
}

// restartable is an address behind which a test starts and stops instances.
type restartable struct {
	*rig.Rig
	home    string
	current atomic.Pointer[net.Addr]
	stop    func()
}

func newRestartable(t *testing.T, broker server.Broker) *restartable {
	s := &restartable{Rig: rig.WithLogs(t)}
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		if addr := s.current.Load(); addr != nil { // or else the request fails
			r.Out.URL.Scheme, r.Out.URL.Host = "http", (*addr).String()
		}
	}})
	t.Cleanup(front.Close)
	s.home = front.URL
	s.start(broker)
	return s
}

func (s *restartable) start(broker server.Broker) {
	srv := server.New(server.Config{Workers: 2, Logger: s.Logger})
	ln := srv.HTTP("127.0.0.1:0", site(s.Rig, broker))
	ctx, cancel := context.WithCancel(context.Background())
	s.stop = sync.OnceFunc(func() {
		s.current.Store(nil)
		cancel()
		s.Must(srv.Wait())
	})
	s.Cleanup(s.stop)
	s.Must(srv.Start(ctx))
	s.current.Store(new(ln.Addr()))
}

// enter opens the page as the guest that has secret.
func enter(t *testing.T, b *browser.Browser, home, secret string) *browser.Window {
	w := b.Open(t, home, `sessionStorage.secret = "`+secret+`"`)
	w.AwaitText("#status", "You are "+nameOf(secret))
	return w
}

func TestTwoGuestsChatInChromiumAndTextStaysAsTyped(t *testing.T) {
	const markup = `<img src=x onerror="document.title='run'"> &amp; <b>é €</b>`
	b := browser.Start(t)
	r := rig.WithLogs(t)
	home := "http://" + serve.HTTP(r, site(r, nil)).String()
	first := enter(t, b, home, "a")
	first.Enter("a    b")
	first.AwaitText(".own b", nameOf("a"))
	second := enter(t, b, home, "b")
	second.Await(`document.querySelector("bdi")?.innerText`, "a    b") // from the history, and as it is displayed

	second.Enter(markup)
	first.AwaitText("bdi", "a    b|"+markup)
	second.AwaitText(".own bdi", markup)

	second.Close()
	first.AwaitText(".notice", nameOf("a")+" joined|"+nameOf("b")+" joined|"+nameOf("b")+" left")
	if got := first.Evaluate(`performance.getEntriesByType("resource").map(e => e.name).join()`); got != home+"/chat.js" {
		t.Errorf("the page loaded %s", got)
	}

	first.Evaluate(`{
		const socket = new WebSocket("ws://" + location.host + "/ws");
		socket.onopen = () => socket.send(new Uint8Array(1));
		socket.onclose = (e) => { document.title = e.code + " " + e.wasClean; };
		"";
	}`)
	first.AwaitText("title", "1003 true") // the browser takes the server's closing handshake for a clean one
}

func TestRestartKeepsNamesAndUnsentLinesAndShowsTheGap(t *testing.T) {
	b := browser.Start(t)
	s := newRestartable(t, nil)
	w := b.Open(t, s.home)
	w.Await(`document.querySelector("#status")?.textContent.slice(0, 7)`, "You are")
	name := nameOf(w.Evaluate("sessionStorage.secret"))
	w.Enter("before")
	w.AwaitText(".own b", name)

	s.stop()
	w.AwaitText("#status", "Reconnecting…")
	w.Enter("meanwhile")
	w.AwaitText(".unsent bdi", "meanwhile")
	s.start(nil)
	w.AwaitText(".own b", name+"|"+name)
	w.AwaitText(".gap, bdi", "before|Some lines may be missing here|meanwhile")
}

func TestTwoInstancesShareARoomWhoseHistoryOutlivesThem(t *testing.T) {
	b := browser.Start(t)
	address := redistest.Start(t).URL
	broker := func() server.Broker {
		shared, err := redis.New(redis.Config{URL: address})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { shared.Close() })
		return shared.Topics()
	}
	one, other := newRestartable(t, broker()), newRestartable(t, broker())
	first, second := enter(t, b, one.home, "a"), enter(t, b, other.home, "b")
	first.Enter("Is anybody there?")
	second.AwaitText("bdi", "Is anybody there?")

	one.stop()
	first.AwaitText("#status", "Reconnecting…")
	first.Enter("Typed while it was away")
	second.Enter("Yes,    on the other instance")
	second.AwaitText(".own b", nameOf("b"))
	one.start(broker())
	for _, w := range []*browser.Window{first, second} {
		w.AwaitText(".gap, .unsent, bdi", "Is anybody there?|Yes,    on the other instance|Typed while it was away")
	}
	one.stop()
	first.AwaitText("#status", "Reconnecting…")
	first.Enter("And this one waits")
	first.AwaitText(".unsent bdi", "And this one waits")
	first.SaveScreenshot()
}

func TestFloodIsSlowedAndBinaryIsRefused(t *testing.T) {
	rig.Simulate(t, rig.Seed(t), rig.Choppy, func(r *rig.Rig) {
		client := r.Dial(serve.HTTP(r, site(r, nil)))
		socket := struct {
			io.Reader
			io.Writer
		}{client, client}
		early, _, err := ws.Dialer{}.Upgrade(client, &url.URL{Host: "test", Path: "/ws", RawQuery: "secret=a"})
		if r.Must(err); early != nil {
			socket.Reader = early
		}
		expect := func(want string) {
			var got frame
			data, err := wsutil.ReadServerText(socket)
			if r.Must(errors.Join(err, json.Unmarshal(data, &got))); string(got.Event) != want {
				r.Fatalf("got %s; want the event %s", data, want)
			}
		}
		guest := `"guest":"` + nameOf("a") + `"`
		expect(`{"kind":"welcome",` + guest + `}`)
		expect("") // the start
		expect(`{"kind":"joined",` + guest + `}`)
		begun := time.Now()
		for range 3 * linesPerSecond {
			r.Must(wsutil.WriteClientText(socket, []byte(`{"guest":"another","id":"1","text":"hi"}`)))
			expect(`{"kind":"said",` + guest + `,"id":"1","text":"hi"}`)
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
