package admission

import (
	"fmt"
	"testing"
	"time"

	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/loop/core"
)

type get string

func (g get) Target() (method, host, path []byte) { return []byte("GET"), nil, []byte(g) }
func (get) Responding() bool                      { return false }

func newTable() *classTable {
	return &New(new(core.Loop), 0, time.Second, NewMarks(new(setting.Problems), nil, nil, nil), nil).classes
}

func TestPathsBeneathASubtreeAreToldApartButForTheirIDs(t *testing.T) {
	table, subtree, exact := newTable(), new("/api/"), new("/users/{name}")
	settled := func(path get, route *string) *class {
		table.find(path, route)
		return table.find(path, route)
	}
	if settled("/api/items/17", subtree) != settled("/api/items/9f3c", subtree) {
		t.Error("two IDs have a class each")
	}
	if settled("/api/items/17", subtree) == settled("/api/report/17", subtree) {
		t.Error("two endpoints share a class")
	}
	if settled("/users/ann", exact) != settled("/users/bob", exact) {
		t.Error("one pattern has two classes")
	}
}

func TestClientsCannotMakeClassesWithoutBound(t *testing.T) {
	table := newTable()
	for n := range 5000 {
		path := get(fmt.Sprintf("/%c%c%c", 'a'+n%26, 'a'+n/26%26, 'a'+n/676))
		table.find(path, nil)
		table.find(path, nil)
	}
	if len(table.byKey) != maxShapes+1 {
		t.Errorf("there are %d classes", len(table.byKey))
	}
	table.makeRoom()
	if len(table.byKey) != 1 {
		t.Errorf("%d classes are left, though none is in use", len(table.byKey))
	}
}
