package bench

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
)

// maxTargets bounds memory and the length of a report: each target has a histogram on each loop.
const maxTargets = 1000

// prepareTargets is prepareURL for a run with Targets.
func (p *plan) prepareTargets() error {
	switch {
	case p.URL != "":
		return errors.New("the targets have their own URLs: give those or one URL, not both")
	case p.Method != "":
		return errors.New("the targets have their own methods: leave out the run's")
	case len(p.Targets) > maxTargets:
		return fmt.Errorf("%d targets are too many: each is reported apart, and there can be at most %d", len(p.Targets), maxTargets)
	}
	for i, given := range p.Targets {
		t, err := parseTarget(given.URL)
		if err != nil {
			return fmt.Errorf("target %d: bad URL: %w", i+1, err)
		}
		if err := p.addTarget(t, given); err != nil {
			return fmt.Errorf("target %d (%s): %w", i+1, t, err)
		}
	}
	return nil
}

func (p *plan) addTarget(t target, given Target) error {
	if len(p.scripts) == 0 {
		p.target = target{t.scheme, &url.URL{Scheme: t.url.Scheme, Host: t.url.Host}}
	}
	switch {
	case t.protocol != protocolHTTP:
		return errors.New("targets are for http and https")
	case t.scheme != p.target.scheme || t.address() != p.target.address():
		return fmt.Errorf("the targets share their connections, so each must be on %s, as the first is", p.target)
	}
	header, sharedErr := checkHeader(p.Header)
	own, ownErr := checkHeader(given.Header)
	if err := errors.Join(sharedErr, ownErr); err != nil {
		return err
	}
	maps.Copy(header, own)
	cfg := p.Config
	cfg.Method, cfg.Header = given.Method, header
	if given.Body != nil {
		cfg.Body = given.Body
	}
	s, err := newScript(t, cfg)
	p.scripts = append(p.scripts, s)
	return err
}
