package main

import (
	"cmp"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/server"
)

const defaultAdmin = "127.0.0.1:8081"

// adminAddress is the flag for the admin listener: an address, "off", or empty for the default.
type adminAddress string

func (a *adminAddress) Set(text string) (err error) {
	if *a = adminAddress(text); !a.off() {
		_, err = driver.ParseAddress(text)
	}
	return err
}

func (a *adminAddress) String() string { return string(*a) }
func (*adminAddress) Type() string     { return "address" }

func (a *adminAddress) off() bool { return strings.EqualFold(strings.TrimSpace(a.String()), "off") }

// serve uses net/http, which answers while every loop is stuck, and through the drain. It returns nil if it is off.
func (a *adminAddress) serve(srv *server.Server) (net.Listener, error) {
	if a.off() {
		return nil, nil
	}
	ln, err := bind(cmp.Or(a.String(), defaultAdmin))
	if err != nil && *a == "" {
		ln, err = bind("127.0.0.1:0")
	}
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /livez", srv.Liveness())
	mux.Handle("GET /readyz", srv.Readiness())
	go (&http.Server{Handler: mux, ReadTimeout: 10 * time.Second}).Serve(ln) //nolint:errcheck // it ends when ln is closed
	return ln, nil
}

func bind(address string) (*driver.Bound, error) {
	at, _ := driver.ParseAddress(address) // the flag has checked it
	return driver.Bind(at)
}
