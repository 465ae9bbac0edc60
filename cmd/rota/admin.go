package main

import (
	"net"
	"strings"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/observe"
)

const defaultAdmin = "127.0.0.1:8081"

// adminAddress is the flag for the admin listener: an address, "off", or empty for the default.
type adminAddress string

func (a *adminAddress) Set(text string) (err error) {
	*a = adminAddress(text)
	if !a.off() {
		_, err = driver.ParseAddress(text)
	}
	return err
}

func (a *adminAddress) String() string { return string(*a) }
func (*adminAddress) Type() string     { return "address" }

func (a *adminAddress) off() bool { return strings.EqualFold(strings.TrimSpace(a.String()), "off") }

// serve returns nil if it is off.
func (a *adminAddress) serve(admin *observe.Admin) (net.Addr, error) {
	if a.off() {
		return nil, nil
	}
	at, err := admin.Listen(a.String())
	if err != nil && *a == "" {
		return admin.Listen("127.0.0.1:0")
	}
	return at, err
}
