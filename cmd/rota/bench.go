package main

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rota/rota/bench"
	"github.com/rota/rota/cmd/rota/internal/benchreport"
)

// missedStatus is not 2, with which Go ends a program that has crashed.
const missedStatus = 3

func exitStatus(err error) int {
	if _, missed := errors.AsType[benchreport.Missed](err); missed {
		return missedStatus
	}
	return 1
}

type benchOptions struct {
	load       bench.Config
	sweep      bench.SweepConfig
	request    requestFlags
	tls        tlsFlags
	thresholds benchreport.Thresholds
	asJSON     bool
	save, html outputFile
}

func benchCommand() *cobra.Command {
	var o benchOptions
	cmd := &cobra.Command{
		Use:   "bench {URL | --targets FILE}",
		Short: "Put load on a server, and measure it",
		Long: `Put load on a server, and measure its throughput and latency.

URL is http, https, ws or wss, or tcp, tls or udp for an echo server. "8080/path" means http://localhost:8080/path.
Each reply sets off the next request, unless --rate or --sweep fixes the rate. Numbers may end in k or M.
Ctrl-C ends the run early, with its result. The exit status is 3 if a threshold is missed, and 1 for an error.`,
		Example: `  rota bench -c 256 -d 30s http://localhost:8080/plaintext
  rota bench --rate 10k --max-p99 20ms --html report.html 8080/json
  rota bench --http2 -c 64 --streams 16 https://localhost:8443/plaintext
  rota bench --sweep 10ms -d 5s 8080/json
  rota bench --rate 1k --targets requests.txt
  rota bench -D order.json -T application/json -H 'Authorization: Bearer abc' 8080/echo`,
		Args: oneURL,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.prepare(cmd, args); err != nil {
				return err
			}
			result, err := o.measure(cmd)
			if err != nil {
				return explainRunError(err)
			}
			return o.report(cmd.OutOrStdout(), result)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.VarP(parsed(&o.load.Connections, "number", wholeNumber[int]), "connections", "c", "connections to keep open, or UDP sockets (default 50)")
	flags.VarP(parsed(&o.load.Duration, "duration", positiveTime), "duration", "d", "how long to measure, such as 30s, 2m, or 10 for seconds (default 10s, or no limit with -n)")
	flags.VarP(parsed(&o.load.Requests, "number", wholeNumber[int64]), "requests", "n", "stop after so many requests")
	flags.VarP(parsed(&o.load.Loops, "number", wholeNumber[int]), "threads", "t", "event loops, each of which can use a core (default half of the cores)")
	flags.VarP(parsed(&o.load.Rate, "rate", requestRate), "rate", "R", "requests a second over all connections, with latency counted from when each was due")
	flags.Var(parsed(&o.load.Pipeline, "number", wholeNumber[int]), "pipeline", "requests in flight on each connection (default 1, or 4096 for udp at a fixed rate)")
	flags.BoolVar(&o.load.HTTP2, "http2", false, "speak HTTP/2: by ALPN for https, and with prior knowledge for http")
	flags.Var(parsed(&o.load.Streams, "number", wholeNumber[int]), "streams", "HTTP/2 requests in flight on each connection; implies --http2 (default 1)")
	flags.BoolVar(&o.load.NewConnections, "disable-keepalive", false, "open a connection for each request")
	flags.Var((*duration)(&o.load.Warmup), "warmup", "run the load for this long before measuring")
	flags.Var(parsed(&o.load.Timeout, "duration", positiveTime), "timeout", "time for a reply, and for connecting (default 10s, or 1s for udp)")
	flags.Var(parsed(&o.sweep.P99, "p99", latencyLimit), "sweep", "find the highest rate that holds this p99, such as 10ms, in steps of -d from --rate")
	flags.Var(parsed(&o.sweep.MaxRate, "rate", requestRate), "sweep-max-rate", "the highest rate to try")
	flags.Var(parsed(&o.sweep.MaxSteps, "number", wholeNumber[int]), "sweep-steps", "the most rates to try (default 12)")
	o.request.register(flags)
	o.tls.register(flags)
	flags.BoolVar(&o.asJSON, "json", false, "print JSON, and not the summary")
	flags.Var(parsed(&o.save, "file", fileName[outputFile]), "save", "write the JSON to this file, for 'rota bench compare'")
	flags.Var(parsed(&o.html, "file", fileName[outputFile]), "html", "write a report with plots to this file")
	registerThresholds(flags, &o.thresholds)
	acceptForeignFlags(cmd, &o.load)
	cmd.AddCommand(benchCompareCommand())
	return cmd
}

func oneURL(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 1, len(args) == 0 && cmd.Flags().Changed("targets"):
		return nil
	case len(args) == 0:
		return errors.New("name the target, as in 'rota bench http://localhost:8080/' (see 'rota bench --help')")
	case cmd.Flags().Changed("json") && strings.Contains(strings.Join(args, " ")+" ", ".json "):
		return errors.New("--json takes no file name: write --save FILE")
	}
	return fmt.Errorf("write one URL, and quote values that have spaces: got %q", args)
}

// prepare finds every mistake that can be found before the run.
func (o *benchOptions) prepare(cmd *cobra.Command, args []string) (err error) {
	if len(args) > 0 {
		o.load.URL = args[0]
	}
	if o.sweep.P99 == 0 && (o.sweep.MaxRate != 0 || o.sweep.MaxSteps != 0) {
		return errors.New("--sweep-max-rate and --sweep-steps need a sweep: add one such as --sweep 10ms")
	}
	if err := checkForeignUsage(cmd, o.load); err != nil {
		return err
	}
	if err := o.request.apply(cmd.Context(), &o.load); err != nil {
		return err
	}
	if err := checkOutputs(o.save, o.html, o.request.inputs); err != nil {
		return err
	}
	o.load.TLS, err = o.tls.config()
	return err
}

func (o *benchOptions) measure(cmd *cobra.Command) (bench.Result, error) {
	if line, ok := openProgressLine(); ok {
		defer line.erase()
		o.load.OnProgress, o.sweep.OnStep = line.show, line.logStep
	}
	if o.sweep.P99 > 0 {
		return bench.Sweep(cmd.Context(), o.load, o.sweep)
	}
	return bench.Run(cmd.Context(), o.load)
}

// explainRunError makes err one printable line, as it may quote the server or its certificate.
// It has a word for those who come from wrk or hey, which verify no certificate.
func explainRunError(err error) error {
	text := benchreport.Printable(strings.ReplaceAll(err.Error(), "\n", "; "))
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		text += " (name its authority with --cacert FILE, or skip the check with --insecure)"
	}
	return errors.New(text)
}

// report tries every output, whichever of them fails. Files come first, as a closed pipe ends the process.
func (o *benchOptions) report(out io.Writer, result bench.Result) error {
	missed := o.thresholds.Check(result)
	return verdict(missed, errors.Join(
		o.save.write(func() ([]byte, error) { return indentedJSON(result) }),
		o.html.write(func() ([]byte, error) { return benchreport.HTML(result, missed) }),
		printReport(out, o.asJSON, result, benchreport.Summary(result))))
}

// verdict puts lost output before a missed threshold, which tells a script that the output is there.
func verdict(missed benchreport.Missed, err error) error {
	if err == nil && len(missed) > 0 {
		return missed
	}
	return err
}

func printReport[T bench.Result | benchreport.Comparison](out io.Writer, asJSON bool, report T, text string) (err error) {
	content := []byte(text)
	if asJSON {
		if content, err = indentedJSON(report); err != nil {
			return err
		}
	}
	_, err = out.Write(content)
	return err
}

func indentedJSON[T bench.Result | benchreport.Comparison](report T) ([]byte, error) {
	content, err := json.MarshalIndent(report, "", "  ")
	return append(content, '\n'), err
}
