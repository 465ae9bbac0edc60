//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rota/rota/bench/compare/internal/certificate"
	"github.com/rota/rota/bench/compare/internal/load"
	"github.com/rota/rota/bench/compare/internal/peer"
	"github.com/rota/rota/bench/compare/internal/proc"
)

// fixtures are what some rows need besides the servers.
type fixtures struct {
	certificate   certificate.Certificate
	binaries      map[string]string // Of stand-ins and origins, by package.
	folder        string            // Holds the file of load.File.
	controlSocket string            // The start of a path for each demo of the current turn.
}

func prepareFixtures(ctx context.Context, rows []row, dir string) (e fixtures, err error) {
	var extras []server
	for _, r := range rows {
		extras = slices.Concat(extras, r.standIns, r.forwards)
		if r.relays {
			extras = append(extras, originServer)
		}
	}
	if extras, err = buildAll(ctx, extras, dir); err != nil {
		return e, err
	}
	e.binaries = map[string]string{}
	for _, s := range extras {
		e.binaries[s.pkg] = s.binary
	}
	e.controlSocket = filepath.Join(dir, "control")
	e.folder = filepath.Join(dir, "files")
	if err := errors.Join(os.MkdirAll(e.folder, 0o700), os.WriteFile(filepath.Join(e.folder, path.Base(load.File)), peer.FileContent, 0o600)); err != nil {
		return e, err
	}
	e.certificate, err = certificate.New(dir)
	return e, err
}

func (e fixtures) built(s server) server {
	s.binary = e.binaries[s.pkg]
	return s
}

// attachFixtures starts whatever else the row needs for one turn, and tells the turn and its contestant about it.
func (s suite) attachFixtures(ctx context.Context, r row, t *turn) (err error) {
	c := &t.contestant
	if i := slices.IndexFunc(r.standIns, func(standIn server) bool { return standIn.name == c.name }); i >= 0 {
		*c = s.fixtures.built(r.standIns[i])
	}
	c.args = slices.Concat(c.args, r.flags)
	var args []string
	switch {
	case r.upstream != nil:
		address, stop, err := serveUpstream(r.upstream)
		if err != nil {
			return err
		}
		t.releases = append(t.releases, stop)
		args = []string{"--proxy", "127.0.0.1:0", "--upstream", address}
	case r.protocol == httpsProtocol:
		cert := s.fixtures.certificate
		args, t.tls = slices.Concat(c.httpsArgs, []string{"--cert", cert.CertFile, "--key", cert.KeyFile}), cert.Client
	case r.relays:
		args, err = s.startOrigins(ctx, t, "--upstream", originServer)
	case r.forwards != nil:
		args, err = s.startOrigins(ctx, t, "--forward", r.forwards...)
	case r.servesFolder:
		args = []string{"--files", s.fixtures.folder}
	case r.portFlags != nil:
		return t.reservePorts(r.portFlags)
	}
	c.args, c.protocols = slices.Concat(c.args, args), slices.Concat([]string{r.protocol}, r.otherProtocols)
	return err
}

// startOrigins returns the arguments that tell a contestant of them.
func (s suite) startOrigins(ctx context.Context, t *turn, flag string, origins ...server) ([]string, error) {
	var addresses []string
	for _, origin := range origins {
		started, err := s.fixtures.built(origin).start(ctx, s.clientCore)
		if err != nil {
			return nil, fmt.Errorf("start the upstream server: %w", err)
		}
		t.origins, t.releases = append(t.origins, started), append(t.releases, func() { started.Stop() })
		addresses = append(addresses, fmt.Sprint("127.0.0.1:", started.Port(httpProtocol)))
	}
	return []string{flag, strings.Join(addresses, ",")}, nil
}

func (t *turn) reservePorts(flags []string) error {
	for _, flag := range flags {
		port, release, err := proc.ReservePort()
		if err != nil {
			return err
		}
		t.ports, t.releases = append(t.ports, port), append(t.releases, release)
		t.contestant.args = slices.Concat(t.contestant.args, []string{flag, fmt.Sprint("127.0.0.1:", port)})
	}
	return nil
}

func awaitListener(ctx context.Context, port int) error {
	return await(ctx, fmt.Sprint("the server listens on port ", port), patience, func() (bool, error) {
		conn, err := load.Dial(ctx, port)
		if err == nil {
			conn.Close()
		}
		return err == nil, nil
	})
}
