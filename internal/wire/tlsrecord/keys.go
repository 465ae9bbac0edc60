package tlsrecord

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"hash"
	"slices"

	"golang.org/x/crypto/chacha20poly1305"
)

const nonceSize, tagSize = 12, 16

var errSuite = errors.New("tls: the cipher suite is unknown, or a secret does not suit it")

// suite is one of TLS 1.3's cipher suites.
type suite struct {
	id      uint16
	hash    func() hash.Hash
	keySize int
	cipher  func(key []byte) (cipher.AEAD, error)
}

var suites = []*suite{
	{tls.TLS_AES_128_GCM_SHA256, sha256.New, 16, newGCM},
	{tls.TLS_AES_256_GCM_SHA384, sha512.New384, 32, newGCM},
	{tls.TLS_CHACHA20_POLY1305_SHA256, sha256.New, 32, chacha20poly1305.New},
}

func newGCM(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

// expand is HKDF-Expand-Label with an empty context (RFC 8446, section 7.1).
func (s *suite) expand(secret []byte, label string, size int) []byte {
	label = "tls13 " + label
	return must(hkdf.Expand(s.hash, secret, string([]byte{0, byte(size), byte(len(label))})+label+"\x00", size))
}

// must is for calls that fail only for sizes that no suite has.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// half is one direction. A nonce is made of the key's IV and seq, so no two records may ever be sealed with the same seq.
type half struct {
	suite  *suite
	secret []byte // nil once destroyed
	seq    uint64
	asked  uint64 // how many times the peer has been asked to change this key

	aead      cipher.AEAD // made on first use
	iv, nonce [nonceSize]byte
}

func newHalf(suiteID uint16, secret []byte, seq uint64) (half, error) {
	i := slices.IndexFunc(suites, func(s *suite) bool { return s.id == suiteID })
	if i < 0 || len(secret) != suites[i].hash().Size() {
		return half{}, errSuite
	}
	return half{suite: suites[i], secret: slices.Clone(secret), seq: seq}, nil
}

func (h *half) usable() bool { return h.secret != nil }

func (h *half) destroy() {
	clear(h.secret)
	*h = half{}
}

func (h *half) nextKey() {
	next := half{suite: h.suite, secret: h.suite.expand(h.secret, "traffic upd", len(h.secret))}
	h.destroy()
	*h = next
}

// prepare sets the nonce for seq.
func (h *half) prepare() {
	if h.aead == nil {
		h.aead = must(h.suite.cipher(h.suite.expand(h.secret, "key", h.suite.keySize)))
		h.iv = [nonceSize]byte(h.suite.expand(h.secret, "iv", nonceSize))
	}
	h.nonce = h.iv
	binary.BigEndian.PutUint64(h.nonce[4:], binary.BigEndian.Uint64(h.iv[4:])^h.seq)
}

// open appends the inner plaintext of record to dst.
func (h *half) open(dst, record []byte) ([]byte, error) {
	h.prepare()
	dst, err := h.aead.Open(dst, h.nonce[:], record[HeaderSize:], record[:HeaderSize])
	if err == nil {
		h.seq++
	}
	return dst, err
}

// seal appends one record to dst.
func (h *half) seal(dst []byte, kind byte, content []byte) []byte {
	h.prepare()
	h.seq++
	size := len(content) + 1 + tagSize
	dst = append(slices.Grow(dst, HeaderSize+size), applicationData, 3, 3, byte(size>>8), byte(size))
	start := len(dst)
	dst = append(append(dst, content...), kind)
	h.aead.Seal(dst[start:start], h.nonce[:], dst[start:], dst[start-HeaderSize:start])
	return dst[:start+size]
}
