//go:build linux

package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/rota/rota/bench/compare/internal/certificate"
)

// equipment is what some rows need besides the servers.
type equipment struct {
	certificate       certificate.Certificate
	rotaRelay, origin server // Built only if a row relays.
	controlSocket     string // A path for the demo of the current turn.
}

func prepareEquipment(ctx context.Context, rows []row, dir string) (e equipment, err error) {
	if slices.ContainsFunc(rows, func(r row) bool { return r.relays }) {
		// The origin shares the client's core, so it is the cheapest server there is.
		built, err := buildAll(ctx, []server{rotaRelay, gnetServer}, dir)
		if err != nil {
			return e, err
		}
		e.rotaRelay, e.origin = built[0], built[1]
	}
	e.controlSocket = filepath.Join(dir, "control")
	e.certificate, err = certificate.New(dir)
	return e, err
}

// equip starts whatever else the row needs for one turn, and tells the contestant
// and the turn about it. release is for when the contestant has stopped.
func (s suite) equip(ctx context.Context, r row, contestant *server, t *turn) (release func(), err error) {
	var args []string
	release = func() {}
	switch {
	case r.upstream != nil:
		var address string
		if address, release, err = serveUpstream(r.upstream); err != nil {
			return nil, err
		}
		args = []string{"--proxy", "127.0.0.1:0", "--upstream", address}
	case r.protocol == httpsProtocol:
		c := s.equipment.certificate
		args, t.tls = slices.Concat(contestant.httpsArgs, []string{"--cert", c.CertFile, "--key", c.KeyFile}), c.Client
	case r.relays:
		if t.origin, err = s.equipment.origin.start(ctx, s.clientCore); err != nil {
			return nil, fmt.Errorf("start the upstream server: %w", err)
		}
		if contestant.name == rota {
			*contestant = s.equipment.rotaRelay
		}
		args = []string{"--upstream", fmt.Sprint("127.0.0.1:", t.origin.Port(httpProtocol))}
		release = func() { t.origin.Stop() }
	default:
		return release, nil
	}
	contestant.args, contestant.protocols = slices.Concat(contestant.args, args), []string{r.protocol}
	return release, nil
}
