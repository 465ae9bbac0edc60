//go:build linux

package main

import (
	"testing"

	"github.com/rota/rota/internal/testing/rig"
)

// TestRowsHaveEveryFigure runs small versions of rows, and those that need another program.
func TestRowsHaveEveryFigure(t *testing.T) {
	push := pushRow(40)
	rows := []row{push, generatorRow, agreementRow, forwardRow, fanOutRow, slowReaderRow(0), http2ConnectRow}
	s, servers := testSuite(t, "rota,rota-no-uring,net/http,fasthttp,gnet,floor,node,nginx,h2o,haproxy,wrk", rows)
	for _, test := range []struct {
		needs   string
		servers []string
		rows    []row
	}{
		{"", []string{rota}, []row{allocationsRow}},
		{"", []string{rotaNoUring, floor}, []row{pipelinedRow, echoRow}},
		{"", []string{rota, netHTTP, fasthttp}, []row{downloadRow(8*mebibyte + 1)}},
		{"", []string{rota, netHTTP, fasthttp, gnet}, []row{push}},
		{node, []string{node}, []row{jsonRow, echoRow, postRow, tlsRow, downloadRow(mebibyte), push}},
		{nginx, []string{nginx}, []row{pipelinedRow, jsonRow, getRow, churnRow, tlsRow, unpinnedRow}},
		{"", []string{rota, netHTTP}, []row{http2Row, http2TLSRow, http2StdRow, http2ConnectRow}},
		{"", []string{rota, netHTTP}, []row{http2UploadRow(mebibyte)}},
		{nginx, []string{nginx}, []row{http2Row, http2TLSRow}},
		{h2o, []string{h2o}, []row{http2SingleRow, http2TLSRow, http2UploadRow(mebibyte)}},
		{"", []string{rota}, []row{forwardRow, slowReaderRow(4 * mebibyte), failoverRow}},
		{"", []string{rota, netHTTP}, []row{fanOutRow}},
		{nginx, []string{nginx}, []row{forwardRow}},
		{haproxy, []string{haproxy}, []row{forwardRow}},
		{wrk, []string{rota, wrk}, []row{generatorRow}},
	} {
		for _, r := range test.rows {
			t.Run(r.name+" on "+test.servers[0], func(t *testing.T) {
				if test.needs != "" {
					rig.Program(t, test.needs)
				}
				if r.needs != "" {
					rig.Program(t, r.needs)
				}
				results, err := s.measure(t.Context(), r.among(test.servers...), servers)
				if err != nil || len(results) != len(test.servers) {
					t.Fatalf("got %v and %v", results, err)
				}
				for _, res := range results {
					for i, m := range r.metrics {
						if value, ok := res.rounds[0][m]; !ok || i == 0 && value <= 0 {
							t.Errorf("%s has no %s: %v", res.server, m.name, res.rounds[0])
						}
					}
				}
			})
		}
	}
}
