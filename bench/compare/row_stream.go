//go:build linux

package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/rota/rota/bench/compare/internal/load"
)

const (
	gibibyte = 1 << 30
	slowRate = 128 * mebibyte // A second. Senders manage several times that.
)

var (
	peakGrowth   = metric{name: "peak memory growth", unit: " MiB", decimals: 2, better: lower}
	transferRate = metric{name: "rate", unit: " MiB/s"}
)

var (
	uploadRow = streamRow("upload", "1 GiB uploaded to a consumer of 128 MiB/s", httpProtocol, nil, upload)
	proxyRow  = streamRow("proxy", "1 GiB proxied to a reader of 128 MiB/s", proxyProtocol, sendGibibyte, download)
)

func noise() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), gibibyte) }

var noiseDigest = sync.OnceValue(func() string {
	hash := sha256.New()
	_, _ = io.Copy(hash, noise()) // Neither side can fail.
	return fmt.Sprintf("%x", hash.Sum(nil))
})

func streamRow(name, title, protocol string, upstream func(net.Conn), transfer func(context.Context, load.Conn) (digest string, err error)) row {
	return row{
		name: name, title: title, protocol: protocol, only: []string{rota}, upstream: upstream, rounds: 1,
		metrics: []metric{peakGrowth, transferRate},
		targets: []target{{metric: peakGrowth, relation: under, bound: 16}},
		measure: func(ctx context.Context, t turn) (sample, error) {
			want, start := noiseDigest(), time.Now()
			growth, err := peakGrowthDuring(t, func() error {
				conn, err := load.Dial(ctx, t.port)
				if err != nil {
					return err
				}
				defer conn.Close()
				got, err := transfer(ctx, conn)
				if err == nil && got != want {
					err = fmt.Errorf("%w: the bytes were damaged: %.100q", load.ErrWrongReply, got)
				}
				return err
			})
			return sample{peakGrowth: growth, transferRate: gibibyte / mebibyte / time.Since(start).Seconds()}, err
		},
	}
}

func upload(ctx context.Context, conn load.Conn) (string, error) {
	reply, err := conn.Upload(ctx, fmt.Sprint("/sha256?rate=", slowRate), noise(), gibibyte)
	return reply.Body, err
}

func sendGibibyte(conn net.Conn) { _, _ = io.Copy(conn, noise()) } // The reader's digest shows a failure.

func download(ctx context.Context, conn load.Conn) (string, error) {
	hash := sha256.New()
	err := conn.Download(ctx, hash, slowRate)
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// peakGrowthDuring returns how far the server's resident memory rose during work, in MiB.
func peakGrowthDuring(t turn, work func() error) (float64, error) {
	before, err := t.server.Resident()
	if err == nil {
		err = work()
	}
	if err != nil {
		return 0, err
	}
	peak, err := t.server.PeakResident()
	return float64(peak-before) / mebibyte, err
}
