package jsonshape

import (
	"net/netip"
	"reflect"
	"testing"
	"time"
)

func TestShapeFollowsTheJSON(t *testing.T) {
	type tree struct {
		Children []*tree
	}
	type common struct{ ID uint8 }
	type order struct {
		Price float32 `json:"price,omitempty"`
		*common
		Skipped bool `json:"-"`
		_       int
		At      time.Time
		From    netip.Addr
	}
	for want, of := range map[string]reflect.Type{
		"integer":          reflect.TypeFor[*time.Duration](),
		"{*:[bool]}":       reflect.TypeFor[map[string][2]bool](),
		"[base64]":         reflect.TypeFor[[][]byte](),
		"any":              reflect.TypeFor[any](),
		"{}":               reflect.TypeFor[struct{}](),
		"{Children:[...]}": reflect.TypeFor[tree](),
		"{At:any,From:string,ID:integer,price:number}": reflect.TypeFor[order](),
	} {
		if got := Of(of); got != want {
			t.Errorf("%v: got %s, want %s", of, got, want)
		}
	}
}
