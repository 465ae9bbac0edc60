// Package redis makes rates and topics span every instance of a service, through one Redis or Valkey server.
//
//	shared, err := redis.New(redis.Config{URL: os.Getenv("REDIS_URL")})
//	...
//	logins, err := ratelimit.New(ratelimit.Config{Name: "logins", Rate: 100, Store: shared.Rates()})
//	topics, err := server.NewTopics(server.TopicsConfig{Broker: shared.Topics()})
//
// Only goroutines of this package talk to the server, so no loop waits on it. Connections are made when
// they are first needed, and made again after a failure.
//
// Importing this package sends the log lines of github.com/redis/go-redis to [Config.Logger], at level Debug.
// A program that wants them elsewhere calls that package's SetLogger.
package redis
