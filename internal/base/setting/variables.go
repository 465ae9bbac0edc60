package setting

// variable is an environment variable that sets a field of a server's or a cluster's Config.
type variable struct {
	name  string
	field string                      // as errors name it
	parse func(string) (int64, error) // nil unless the field is a number
}

// The parsers that refuse 0. In a field it means the default, but an operator who writes it means "no limit".
var (
	count   = positive(ParseCount)
	size    = positive(parseSize)
	timeout = positive(parseTime)
	latency = positive(parseLatency)
)

var variables = []variable{
	{ModeVariable, "Mode", nil},
	{"ROTA_WORKERS", "Workers", ParseCount},
	{"ROTA_POLICY", "Policy", nil},
	{"ROTA_DRIVER", "Driver", nil},

	{"ROTA_MAX_CONNECTIONS", "MaxConnections", count},
	{"ROTA_WATERMARKS_HIGH", "Watermarks.High", size},
	{"ROTA_WATERMARKS_LOW", "Watermarks.Low", size},
	{"ROTA_WATERMARKS_MAX", "Watermarks.Max", size},
	{"ROTA_WRITE_TIMEOUT", "WriteTimeout", timeout},
	{"ROTA_LINGER_TIMEOUT", "LingerTimeout", timeout},
	{"ROTA_DIAL_TIMEOUT", "DialTimeout", timeout},
	{"ROTA_HANDSHAKE_TIMEOUT", "HandshakeTimeout", timeout},
	{"ROTA_MAX_HANDSHAKES", "MaxHandshakes", count},
	{"ROTA_DRAIN_DELAY", "DrainDelay", parseTime},
	{"ROTA_DRAIN_TIMEOUT", "DrainTimeout", timeout},
	{"ROTA_DRAIN_SPREAD", "DrainSpread", timeout},

	{"ROTA_SLICE_BUDGET", "SliceBudget", latency},
	{"ROTA_MAX_POSTED", "MaxPosted", count},
	{"ROTA_MAX_LAG", "MaxLag", latency},
	{"ROTA_STALL_THRESHOLD", "StallThreshold", parseStallThreshold},
	{"ROTA_MAX_GOROUTINES", "MaxGoroutines", count},

	{"ROTA_CLEARTEXT_HTTP2", "CleartextHTTP2", nil},
	{"ROTA_TRUSTED_PROXIES", "TrustedProxies", nil},
	{"ROTA_MAX_REQUEST_LINE", "MaxRequestLine", size},
	{"ROTA_MAX_HEADER_BYTES", "MaxHeaderBytes", size},
	{"ROTA_MAX_HEADER_COUNT", "MaxHeaderCount", count},
	{"ROTA_MAX_BODY_BYTES", "MaxBodyBytes", size},
	{"ROTA_HEADER_TIMEOUT", "HeaderTimeout", timeout},
	{"ROTA_BODY_TIMEOUT", "BodyTimeout", timeout},
	{"ROTA_MIN_BODY_RATE", "MinBodyRate", size},
	{"ROTA_IDLE_TIMEOUT", "IdleTimeout", timeout},

	{"ROTA_HTTP2_MAX_STREAMS", "HTTP2.MaxStreams", count},
	{"ROTA_HTTP2_STREAM_WINDOW", "HTTP2.StreamWindow", size},
	{"ROTA_HTTP2_MAX_STREAM_WINDOW", "HTTP2.MaxStreamWindow", size},
	{"ROTA_HTTP2_MAX_RESETS", "HTTP2.MaxResets", count},
	{"ROTA_HTTP2_MAX_CONTROL_FRAMES", "HTTP2.MaxControlFrames", count},
	{"ROTA_HTTP2_MAX_CONTINUATIONS", "HTTP2.MaxContinuations", count},

	{"ROTA_START_TIMEOUT", "StartTimeout", timeout},
	{"ROTA_HANG_TIMEOUT", "HangTimeout", timeout},
	{"ROTA_MAX_MEMORY", "MaxMemory", parseMemoryLimit},
	{"ROTA_MAX_RESTARTS", "MaxRestarts", count},
	{"ROTA_RESTART_WINDOW", "RestartWindow", timeout},
	{"ROTA_MAX_DRAINING", "MaxDraining", count},
	{"ROTA_QUEUE_TIMEOUT", "QueueTimeout", timeout},
}

// ModeVariable chooses between loops and worker processes.
const ModeVariable = "ROTA_MODE"

// These belong to the whole process, and not to one Config, so the packages that use them read them.
const (
	ControlVariable      = "ROTA_CONTROL"
	DebugVariable        = "ROTA_DEBUG"
	IOUringVariable      = "ROTA_IO_URING"
	MemoryBudgetVariable = "ROTA_MEMORY_BUDGET"
	PoolSizeVariable     = "ROTA_POOL_SIZE"
)

// variableNames returns all that an operator may set.
func variableNames() []string {
	var names []string
	for _, v := range variables {
		names = append(names, v.name)
	}
	return append(names, ControlVariable, DebugVariable, IOUringVariable, MemoryBudgetVariable, PoolSizeVariable)
}
