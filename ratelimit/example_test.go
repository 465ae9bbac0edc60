package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/rota/rota/ratelimit"
)

func Example() {
	resets, err := ratelimit.NewKeyed[string](ratelimit.KeyedConfig{
		PerKey: ratelimit.Config{Name: "password-resets", Rate: 2, Per: time.Hour},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, user := range []string{"ann", "ann", "ann", "bob"} {
		err := resets.AllowBlocking(context.Background(), user, 1)
		if exceeded, ok := errors.AsType[*ratelimit.ExceededError](err); ok {
			fmt.Println(user, "waits", exceeded.RetryAfter.Round(time.Minute))
		} else {
			fmt.Println(user, err)
		}
	}
	// Output:
	// ann <nil>
	// ann <nil>
	// ann waits 30m0s
	// bob <nil>
}
