package main

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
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

var filler = make([]byte, 64<<10)

func streamBytes(w http.ResponseWriter, r *http.Request) {
	left, err := strconv.Atoi(r.FormValue("n"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(left))
	for ; left > 0 && err == nil; left -= len(filler) {
		_, err = w.Write(filler[:min(left, len(filler))])
	}
}
