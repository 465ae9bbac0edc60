package route

import "testing"

func TestPathIsAmbiguousOnlyIfDecodingMovesItOutOfItsRoute(t *testing.T) {
	table := tableOf(t, "/", "/admin/", "/secret.txt", "/static/", "/items/{id}", "/items/{id}/edit",
		"/teams/{team}/", "/teams/{team}/admin/", "/repos/{repo}/issues/")
	const refused = ""
	var m Match[string]
	for path, want := range map[string]string{
		"/admin%2Fx":                refused,
		"/admin%2fx|":               refused,
		"/%2Fadmin":                 refused,
		"/%2Fadmin/x":               refused,
		"/a/%2e%2E/admin/x":         refused,
		"/a/..%2Fadmin/x":           refused,
		"/admin%2F..%2Fx":           refused,
		"/secret.txt/%2e":           refused,
		"/static/%2e%2e/static/x":   refused,
		"/items/..%2Fadmin%2Fx":     refused,
		"/items/a%2Fedit|":          refused,
		"/teams/a%2Fadmin/x":        refused,
		"/%61dmin/x":                "/admin/",
		"/admin%252Fx":              "/",
		"/npm/@scope%2Fname|":       "/",
		"/search/..%2F..%2Fx":       "/",
		"/static/a/%2e%2e/b%2Ec":    "/static/",
		"/items/a%2Fb":              "/items/{id}",
		"/items/fix%2Fedit":         "/items/{id}",
		"/items/https:%2F%2Fa.b%2F": "/items/{id}",
		"/items/a%2Eb|":             "/items/{id}",
		"/teams/a%2Fb/x":            "/teams/{team}/",
		"/repos/a%2Fb/issues/1":     "/repos/{repo}/issues/",
	} {
		outcome := table.Find(&m, []byte("GET"), nil, []byte(path))
		if m.Pattern != want || (outcome == Ambiguous) != (want == refused) {
			t.Errorf("%s: got outcome %d and %q, want %q", path, outcome, m.Pattern, want)
		}
	}
	for _, path := range []string{"//admin/x", "/a/../admin/x"} {
		if outcome := table.Find(&m, []byte("CONNECT"), nil, []byte(path)); outcome != Ambiguous {
			t.Errorf("CONNECT %s: got outcome %d", path, outcome)
		}
	}
}
