package setting

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestMistypedVariableGetsTheNearestName(t *testing.T) {
	for name, nearest := range map[string]string{
		"ROTA_WORKER": "ROTA_WORKERS", "ROTA_WROKERS": "ROTA_WORKERS", "ROTA_NUM_WORKERS": "ROTA_WORKERS",
		"ROTA_IDLETIMEOUT": "ROTA_IDLE_TIMEOUT", "rota_idle_timeout": "ROTA_IDLE_TIMEOUT", "ROTA_MAX_BODY": "ROTA_MAX_BODY_BYTES",
		"ROTA_MAX_STREAMS": "ROTA_HTTP2_MAX_STREAMS", "ROTA_POOLSIZE": "ROTA_POOL_SIZE", "ROTA_DATABASE_URL": "", "ROTA_": "",
	} {
		if got := FindUnknown([]string{name + "=3", name + "=3"}); !slices.Equal(got, []Unknown{{name, nearest}}) {
			t.Errorf("%s gave %v, want %q", name, got, nearest)
		}
	}
}

func TestOtherVariablesAreNotReported(t *testing.T) {
	entries := strings.Fields(`PATH=/bin ROTATE=1 ROTA_TYPO= ROTA_WORKER={"name":"app"} ROTA_SHARED_MEMBER=1 ROTA_PARENT_CHANNEL=3,4
		ROTA_PORT=tcp://10.0.0.1:80 ROTA_SERVICE_HOST=10.0.0.1 ROTA_SERVICE_PORT=80 ROTA_SERVICE_PORT_HTTP_ALT=80
		ROTA_PORT_80_TCP=tcp://10.0.0.1:80 ROTA_PORT_53_UDP_ADDR=10.0.0.1 ROTA_ADMIN_SERVICE_HOST=10.0.0.2 ROTA_ADMIN_PORT_81_TCP_PROTO=tcp`)
	for _, name := range variableNames() {
		entries = append(entries, name+"=1")
	}
	if got := FindUnknown(entries); got != nil {
		t.Errorf("got %v", got)
	}
}

func TestManualListsEveryVariable(t *testing.T) {
	page, err := os.ReadFile("../../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range variableNames() {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("%s is missing", name)
		}
	}
}
