package doctor

import "testing"

func TestAddressIsTakenAsPeopleTypeIt(t *testing.T) {
	for want, texts := range map[string][]string{
		"http://127.0.0.1:9000": {"9000", " :9000 ", "9000/metrics", "0.0.0.0:9000", "[::]:9000", "http://:9000", "127.0.0.1 : 9000"},
		"http://localhost:9000": {
			"localhost:9000", "HTTP://LocalHost:9000/", "localhost:9000/METRICS/", "http://localhost:9000//",
			"localhost:9000/debug/vitals", "localhost:9000/debug/pprof/heap?debug=1", "localhost:9000/#loops",
		},
		"http://localhost:8081":            {"localhost"},
		"http://[::1]:9000":                {"[::1]:9000"},
		"https://ops.example/Rota/Admin":   {"HTTPS://ops.example/Rota/Admin/", "https://ops.example/Rota/Admin/metrics"},
		"http://ann:xxxxx@localhost:9000":  {"ann:secret@localhost:9000"},
		"http://localhost:9000/my-metrics": {"localhost:9000/my-metrics"},
		"unix:/run/My App.sock":            {" UNIX:/run/My App.sock ", "unix:///run/My App.sock"},
	} {
		for _, text := range texts {
			if got, err := parseAddress(text); err != nil || got.String() != want {
				t.Errorf("%q gave %v, %v; want %s", text, got, err, want)
			}
		}
	}
	for _, text := range []string{"", " ", ":", "http://", "/metrics", "unix:", "70000", "localhost:http", "ftp://localhost:21", "systemd:admin"} {
		if got, err := parseAddress(text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}
