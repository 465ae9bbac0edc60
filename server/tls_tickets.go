package server

import (
	"crypto/tls"
	"reflect"
)

// hasTicketKeys reports whether SetSessionTicketKeys was called on cfg, which crypto/tls has no method to tell.
// Clone takes the lock that guards the keys.
func hasTicketKeys(cfg *tls.Config) bool {
	keys := reflect.ValueOf(cfg.Clone()).Elem().FieldByName("sessionTicketKeys")
	return keys.IsValid() && !keys.IsZero()
}

// followingTicketKeys returns a copy of cfg that seals tickets with whatever keys owner has at the time.
// So does each config that it picks for a client, unless that has keys of its own.
func followingTicketKeys(cfg, owner *tls.Config) *tls.Config {
	if cfg == nil {
		return nil
	}
	cfg = cfg.Clone()
	if cfg.WrapSession == nil {
		cfg.WrapSession = owner.EncryptTicket
	}
	if cfg.UnwrapSession == nil {
		cfg.UnwrapSession = owner.DecryptTicket
	}
	if pick := cfg.GetConfigForClient; pick != nil {
		cfg.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			picked, err := pick(hello)
			if picked != nil && !hasTicketKeys(picked) {
				picked = followingTicketKeys(picked, owner)
			}
			return picked, err
		}
	}
	return cfg
}
