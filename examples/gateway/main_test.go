package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/examples/internal/serve"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

type gateway struct {
	*rig.Rig
	devices, web net.Addr
}

func start(r *rig.Rig) gateway {
	online, err := server.NewTopics(server.TopicsConfig{})
	r.Must(err)
	g := gateway{Rig: r}
	g.devices, g.web = serve.Both(r, devices(online, "secret"), routes(online))
	return g
}

func framed(message string) string {
	return string([]byte{byte(len(message) >> 8), byte(len(message))}) + message
}

func (g gateway) send(to io.Writer, data string) {
	g.Helper()
	_, err := io.WriteString(to, data)
	g.Must(err)
}

func (g gateway) expect(from io.Reader, message string) {
	g.Helper()
	got := make([]byte, len(framed(message)))
	if _, err := io.ReadFull(from, got); err != nil || string(got) != framed(message) {
		g.Fatalf("got %.60q, %v; want %.60q", got, err, message)
	}
}

func (g gateway) expectEnd(from io.Reader) {
	g.Helper()
	if rest, err := io.ReadAll(from); err != nil || len(rest) > 0 {
		g.Fatalf("got %q, %v; want the end", rest, err)
	}
}

func (g gateway) logIn(id string) rig.Client {
	g.Helper()
	client := g.Dial(g.devices)
	g.send(client, framed("LOGIN "+id+" secret"))
	g.expect(client, "WELCOME")
	return client
}

func (g gateway) push(id, command string, want int) {
	g.Helper()
	client := g.Dial(g.web)
	g.send(client, fmt.Sprintf("POST /devices/%s HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%s", id, len(command), command))
	response, err := http.ReadResponse(bufio.NewReader(client), nil)
	g.Must(err)
	if response.Body.Close(); response.StatusCode != want {
		g.Fatalf("a push to %s got %s, want %d", id, response.Status, want)
	}
}

func TestPushReachesOneDeviceOrSaysThatItIsNotThere(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		g, longest := start(r), strings.Repeat("x", maxCommand)
		g.push("sensor-1", "early", http.StatusNotFound)
		first, second := g.logIn("sensor-1"), g.logIn("sensor-2")
		g.push("sensor-1", "reboot", http.StatusAccepted)
		g.push("sensor-2", longest+"x", http.StatusRequestEntityTooLarge)
		g.push("sensor-2", longest, http.StatusAccepted)
		g.expect(first, "PUSH reboot")
		g.expect(second, "PUSH "+longest)

		first.Close()
		r.AwaitLog("id=sensor-1")
		g.push("sensor-1", "late", http.StatusNotFound)
	})
}

func TestBadLoginIsRefused(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		g := start(r)
		for _, first := range []string{"LOGIN sensor-1 guess", "LOGIN sensor-1", "LOGIN  secret", "PING", ""} {
			client := g.Dial(g.devices)
			g.send(client, framed(first)+framed("LOGIN sensor-1 secret"))
			g.expect(client, "BYE login refused")
			g.expectEnd(client)
		}
		g.push("sensor-1", "reboot", http.StatusNotFound)
	})
}

func TestTrickleDoesNotPutOffTheLoginDeadline(t *testing.T) {
	rig.Simulate(t, rig.Seed(t), rig.Choppy, func(r *rig.Rig) {
		g, login := start(r), framed("LOGIN sensor-1 secret")
		client := g.Dial(g.devices)
		for _, piece := range []string{login[:1], login[1:2], login[2:]} {
			time.Sleep(loginTime * 2 / 5)
			g.send(client, piece)
		}
		g.expect(client, "BYE no login in time")
		g.expectEnd(client)
	})
}

func TestHeartbeatsKeepADeviceUntilItStopsAnswering(t *testing.T) {
	rig.Simulate(t, rig.Seed(t), rig.Choppy, func(r *rig.Rig) {
		g := start(r)
		client := g.logIn("sensor-1")
		r.Must(client.SetDeadline(time.Now().Add(time.Hour)))
		g.send(client, framed("PING"))
		g.expect(client, "PONG")
		for range 5 {
			g.expect(client, "PING")
			g.send(client, framed("PONG"))
		}
		g.expect(client, "PING")
		g.expect(client, "PING")
		g.expectEnd(client)
		r.AwaitLog(errSilent.Error())
		g.push("sensor-1", "reboot", http.StatusNotFound)
	})
}
