package origin

import (
	"compress/gzip"
	"net/http"
)

// GzipAll is the usual short middleware that compresses. It names the encoding before it calls next.
func GzipAll(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		encoder := gzip.NewWriter(w)
		defer encoder.Close()
		next.ServeHTTP(gzipWriter{w, encoder}, r)
	})
}

type gzipWriter struct {
	http.ResponseWriter
	encoder *gzip.Writer
}

func (w gzipWriter) Write(p []byte) (int, error) { return w.encoder.Write(p) }
