package list

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rota/rota/internal/testing/property"
)

func TestListBehavesLikeASlice(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var l List[int]
		var nodes [6]Node[int]
		var model []int
		anyNode := rapid.IntRange(0, len(nodes)-1)
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				if i := anyNode.Draw(t, "node"); !slices.Contains(model, i) {
					nodes[i].Value = i
					l.PushBack(&nodes[i])
					model = append(model, i)
				}
			},
			"remove": func(t *rapid.T) {
				i := anyNode.Draw(t, "node")
				l.Remove(&nodes[i])
				model = slices.DeleteFunc(model, func(v int) bool { return v == i })
			},
			"pop": func(t *rapid.T) {
				var want *Node[int]
				if len(model) > 0 {
					want, model = &nodes[model[0]], model[1:]
				}
				if front, popped := l.Front(), l.PopFront(); front != want || popped != want {
					t.Fatalf("front %v, popped %v, want %v", front, popped, want)
				}
			},
			"": func(t *rapid.T) {
				if got := l.Values(); !slices.Equal(got, model) {
					t.Fatalf("list is %v, want %v", got, model)
				}
				for i := range nodes {
					if nodes[i].Linked() != slices.Contains(model, i) {
						t.Fatalf("node %d: Linked() = %t in %v", i, nodes[i].Linked(), model)
					}
				}
			},
		})
	})
}
