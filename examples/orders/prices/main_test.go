package main

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/rota/rota/server"
	"github.com/rota/rota/server/servertest"
)

func TestOnlyKnownItemsHaveAPrice(t *testing.T) {
	site := servertest.HTTP(t, server.HandlerFunc(price))
	for item, want := range map[string]string{"tea": `200 {"cents":350}`, "cake": "404 no such item"} {
		response, err := site.Client.Get(site.URL + "/price?item=" + item)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if got := fmt.Sprintf("%d %s", response.StatusCode, strings.TrimSpace(string(body))); err != nil || got != want {
			t.Errorf("%s: got %q and %v, want %q", item, got, err, want)
		}
	}
}
