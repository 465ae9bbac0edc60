package tlsrecord

import (
	"bytes"
	"encoding/hex"
)

// KeyLog is a tls.Config's KeyLogWriter for one handshake. It is the only way in which crypto/tls gives secrets out.
type KeyLog struct {
	// Client and Server are the first traffic secrets for application data, or nil, as with TLS 1.2.
	Client, Server []byte
}

// Write is given one line: a label, the client's random and a secret.
func (k *KeyLog) Write(line []byte) (_ int, err error) {
	switch words := bytes.Fields(line); {
	case len(words) != 3:
	case string(words[0]) == "CLIENT_TRAFFIC_SECRET_0":
		k.Client, err = hex.AppendDecode(nil, words[2])
	case string(words[0]) == "SERVER_TRAFFIC_SECRET_0":
		k.Server, err = hex.AppendDecode(nil, words[2])
	}
	return len(line), err
}

// Erase overwrites the secrets.
func (k *KeyLog) Erase() {
	clear(k.Client)
	clear(k.Server)
}
