package server

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strconv"
)

// ListenAndServe stands in for [http.ListenAndServe], with the zero [Config], which environment
// variables can change. Like that, it returns only with an error and leaves signals alone.
// The exception is a worker process, where it returns nil once the worker has been replaced or stopped.
// For a graceful stop or settings in code, give [FromHTTP] to [Server.HTTP].
func ListenAndServe(address string, h http.Handler) error {
	srv := New(Config{})
	srv.HTTP(numericPort(cmp.Or(address, ":http")), FromHTTP(h))
	return srv.Run(context.Background())
}

// ListenAndServeTLS is [ListenAndServe] for [http.ListenAndServeTLS]. It follows changes to the files.
func ListenAndServeTLS(address, certFile, keyFile string, h http.Handler) error {
	cfg, err := TLSFromFiles(nil, KeyPair{certFile, keyFile})
	if err != nil {
		return err
	}
	srv := New(Config{})
	srv.HTTPS(numericPort(cmp.Or(address, ":https")), FromHTTP(h), cfg)
	return srv.Run(context.Background())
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
