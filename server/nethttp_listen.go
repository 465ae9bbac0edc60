package server

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"os"
	"strconv"
)

// ListenAndServe stands in for [http.ListenAndServe], with the zero [Config], which environment
// variables can change. Like that, it returns only with an error and leaves signals alone.
// A worker process that has been replaced or stopped exits inside it, with status 0.
// For a graceful stop or settings in code, give [FromHTTP] to [Server.HTTP].
func ListenAndServe(address string, h http.Handler) error {
	srv := New(Config{})
	srv.HTTP(numericPort(cmp.Or(address, ":http")), FromHTTP(h))
	return runUntilExit(srv)
}

// ListenAndServeTLS is [ListenAndServe] for [http.ListenAndServeTLS]. It follows changes to the files.
func ListenAndServeTLS(address, certFile, keyFile string, h http.Handler) error {
	cfg, err := TLSFromFiles(nil, KeyPair{certFile, keyFile})
	if err != nil {
		return err
	}
	srv := New(Config{})
	srv.HTTPS(numericPort(cmp.Or(address, ":https")), FromHTTP(h), cfg)
	return runUntilExit(srv)
}

// runUntilExit never returns nil, as programs for net/http pass the result to log.Fatal.
func runUntilExit(srv *Server) error {
	err := srv.Run(context.Background())
	if err == nil {
		os.Exit(0)
	}
	return err
}

// numericPort takes a service's name, such as ":https", as package net does.
func numericPort(address string) string {
	host, service, err := net.SplitHostPort(address)
	if err != nil || host == "unix" {
		return address
	}
	port, err := net.LookupPort("tcp", service)
	if err != nil {
		return address // the start says what is wrong with it
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}
