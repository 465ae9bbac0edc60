package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rota/rota/internal/base/textfile"
)

// tlsFlags says whom the generator trusts, and who it is.
type tlsFlags struct {
	insecure               bool
	authorities, cert, key string
	serverName             string
}

func (f *tlsFlags) register(flags *pflag.FlagSet) {
	flags.BoolVarP(&f.insecure, "insecure", "k", false, "accept any certificate from the server")
	flags.Var(parsed(&f.authorities, "file", fileName[string]), "cacert", "trust the certificates in this PEM file, and not the system's")
	flags.StringVar(&f.serverName, "server-name", "", "ask for this `name` in the handshake, and verify it (default the URL's host)")
	flags.Var(parsed(&f.cert, "file", fileName[string]), "cert", "present the client certificate in this PEM file")
	flags.Var(parsed(&f.key, "file", fileName[string]), "key", "the PEM file of its key, if that is another")
}

// config returns nil if no flag is set.
func (f tlsFlags) config() (*tls.Config, error) {
	switch {
	case f == tlsFlags{}:
		return nil, nil
	case f.insecure && f.authorities != "":
		return nil, errors.New("--insecure would ignore --cacert: leave one out")
	case f.key != "" && f.cert == "":
		return nil, errors.New("--key needs --cert")
	}
	config := &tls.Config{InsecureSkipVerify: f.insecure, ServerName: strings.TrimSpace(f.serverName)}
	if f.authorities != "" {
		text, err := textfile.Read(f.authorities)
		if err != nil {
			return nil, fmt.Errorf("--cacert: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--cacert: %s has no PEM certificate", f.authorities)
		}
	}
	if f.cert != "" {
		chain, chainErr := textfile.Read(f.cert)
		key, keyErr := textfile.Read(cmp.Or(f.key, f.cert))
		pair, pairErr := tls.X509KeyPair(chain, key)
		if err := cmp.Or(chainErr, keyErr, pairErr); err != nil {
			return nil, fmt.Errorf("--cert and --key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
