package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/rota/rota/bench/compare/internal/peer"
)

func cpu(w http.ResponseWriter, r *http.Request) {
	rounds, err := strconv.Atoi(r.FormValue("rounds"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var sum [sha256.Size]byte
	for range rounds {
		sum = sha256.Sum256(sum[:])
	}
	_, _ = fmt.Fprintf(w, "%x", sum) // The server closes the connection on failure.
}

const maxBody = 8 << 20

func bodySize(w http.ResponseWriter, r *http.Request) {
	body := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(body)
	body.Reset()
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody)); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header()["Content-Type"] = contentType
	_, _ = io.WriteString(w, strconv.Itoa(body.Len()))
}

func digest(w http.ResponseWriter, r *http.Request) {
	sum := sha256.New()
	if _, err := io.Copy(sum, r.Body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, _ = fmt.Fprintf(w, "%x", sum.Sum(nil))
}

func streamBytes(w http.ResponseWriter, r *http.Request) {
	left, err := strconv.Atoi(r.FormValue("n"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", peer.BytesType)
	w.Header().Set("Content-Length", strconv.Itoa(left))
	for ; left > 0 && err == nil; left -= len(peer.Filler) {
		_, err = w.Write(peer.Filler[:min(left, len(peer.Filler))])
	}
}
