// Package keyhash hashes a limit's keys alike in every process and release, which hash/maphash does not.
// Clients choose keys, so the hash is SipHash under a secret.
package keyhash

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/netip"
	"reflect"
	"unsafe"

	"github.com/dchest/siphash"
)

// Secret is the key of the hash.
type Secret [2]uint64

// NewSecret returns a random one.
func NewSecret() Secret {
	var b [16]byte
	_, _ = rand.Read(b[:]) // it never fails
	return Secret{binary.LittleEndian.Uint64(b[:]), binary.LittleEndian.Uint64(b[8:])}
}

// Hasher hashes keys of type K. It is safe from any goroutine.
type Hasher[K comparable] struct{ parts []part }

// part is a value within a key.
type part struct {
	form         form
	offset, size uintptr
}

type form uint8

const (
	plain form = iota // equal values have equal bytes
	text
	address
	prefix
)

// For returns the hasher for K, or an error if values of K mean nothing to another process.
func For[K comparable]() (Hasher[K], error) {
	var h Hasher[K]
	if bad := h.add(reflect.TypeFor[K](), 0); bad != nil {
		return h, fmt.Errorf("a key of type %v cannot be compared across processes, because of %v: "+
			"use strings, integers, booleans, netip's addresses and prefixes, or arrays and structs of them", reflect.TypeFor[K](), bad)
	}
	return h, nil
}

// add returns the type that stands in the way, if there is one.
func (h *Hasher[K]) add(t reflect.Type, offset uintptr) (bad reflect.Type) {
	switch kind := t.Kind(); {
	case t.ConvertibleTo(reflect.TypeFor[netip.Addr]()):
		h.parts = append(h.parts, part{form: address, offset: offset})
	case t.ConvertibleTo(reflect.TypeFor[netip.Prefix]()):
		h.parts = append(h.parts, part{form: prefix, offset: offset})
	case kind == reflect.String:
		h.parts = append(h.parts, part{form: text, offset: offset})
	case isPlain(kind), kind == reflect.Array && isPlain(t.Elem().Kind()):
		h.parts = append(h.parts, part{plain, offset, t.Size()})
	case kind == reflect.Array:
		for i := 0; i < t.Len() && bad == nil; i++ {
			bad = h.add(t.Elem(), offset+uintptr(i)*t.Elem().Size())
		}
	case kind == reflect.Struct:
		for i := 0; i < t.NumField() && bad == nil; i++ {
			if field := t.Field(i); field.Name != "_" {
				bad = h.add(field.Type, offset+field.Offset)
			}
		}
	default:
		return t
	}
	return bad
}

func isPlain(kind reflect.Kind) bool { return kind >= reflect.Bool && kind <= reflect.Uintptr }

// Sum returns the hash of key. Keys that are equal have the same.
func (h Hasher[K]) Sum(secret Secret, key K) uint64 {
	return siphash.Hash(secret[0], secret[1], h.appendKey(make([]byte, 0, 128), key))
}

// Digest identifies a key among machines, which share no secret. It is too long for anybody to find another key that has it.
type Digest [16]byte

// Digest returns key's.
func (h Hasher[K]) Digest(key K) Digest {
	sum := sha256.Sum256(h.appendKey(make([]byte, 0, 128), key))
	return Digest(sum[:len(Digest{})])
}

func (h Hasher[K]) appendKey(b []byte, key K) []byte {
	for _, p := range h.parts {
		switch at := unsafe.Add(unsafe.Pointer(&key), p.offset); p.form {
		case plain:
			b = append(b, unsafe.Slice((*byte)(at), p.size)...)
		case text:
			b = appendText(b, *(*string)(at))
		case address:
			b = appendAddress(b, *(*netip.Addr)(at))
		case prefix:
			network := *(*netip.Prefix)(at)
			b = append(appendAddress(b, network.Addr()), byte(network.Bits()))
		}
	}
	return b
}

// appendText puts the length first, so that the fields "ab" and "c" differ from "a" and "bc".
func appendText(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func appendAddress(b []byte, ip netip.Addr) []byte {
	bytes := ip.As16()
	return appendText(append(append(b, bytes[:]...), byte(ip.BitLen())), ip.Zone())
}
