package redis

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/rota/rota/internal/base/setting"
)

// Config describes a [Client]. A zero field takes its default.
type Config struct {
	_ setting.Growable

	// URL is redis://[[USER]:PASSWORD@]HOST[:PORT][/DB], the same with rediss:// for TLS, or unix:///PATH[?db=DB].
	// valkey:// and valkeys:// mean the same as the first two. It has no default.
	URL string
	// TLS replaces the settings that rediss:// implies, such as to trust a private authority. It turns TLS on.
	TLS *tls.Config
	// Prefix begins the name of every key and channel. Services that use one database need different ones. The default is "rota:".
	Prefix string
	// Timeout bounds connecting, and each call for a topic. The default is 3 s.
	Timeout time.Duration
	// RateTimeout is how long a rate waits for the server before the instance decides alone. The default is 250 ms.
	RateTimeout time.Duration
	// Logger is told of outages, through a bounded queue. The default is [slog.Default].
	Logger *slog.Logger
}

// resolve fills in the defaults, and returns the options for go-redis.
func (cfg *Config) resolve() (*goredis.Options, error) {
	var problems setting.Problems
	cfg.Prefix = cmp.Or(cfg.Prefix, "rota:")
	setting.Default(&problems, "Timeout", &cfg.Timeout, 3*time.Second)
	setting.Default(&problems, "RateTimeout", &cfg.RateTimeout, 250*time.Millisecond)
	options, err := parseURL(cfg.URL)
	problems.Add(err)
	if err := problems.Err(); err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	options.TLSConfig = cmp.Or(cfg.TLS, options.TLSConfig)
	options.ContextTimeoutEnabled = true
	options.DialTimeout, options.ReadTimeout, options.WriteTimeout = cfg.Timeout, cfg.Timeout, cfg.Timeout
	options.MaxRetries, options.DialerRetries = -1, 1 // only this package knows which calls are safe to repeat
	options.Protocol, options.DisableIdentity = 2, true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	options.Dialer = exposingSockets(goredis.NewDialer(options))
	return options, nil
}

// parseURL returns errors that quote nothing before the URL's last "@", where a password would be.
func parseURL(text string) (*goredis.Options, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	scheme = strings.Replace(strings.ToLower(scheme), "valkey", "redis", 1)
	if !slices.Contains([]string{"redis", "rediss", "unix"}, scheme) || rest == "" {
		return nil, errors.New("the URL must have the form redis://HOST:PORT, rediss://HOST:PORT or unix:///PATH")
	}
	var user *url.Userinfo
	isPath := scheme == "unix" && rest[0] == '/'
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && !isPath {
		credentials, err := url.Parse("//" + rest[:at] + "@host")
		if err != nil || credentials.User == nil || strings.ContainsAny(rest[:at], "/?#") {
			return nil, errors.New("the URL's user name or password has a character that must be percent-encoded, such as / ? # or %")
		}
		user, rest = credentials.User, rest[at+1:]
	}
	options, err := goredis.ParseURL(scheme + "://" + rest)
	if _, malformed := errors.AsType[*url.Error](err); malformed { // it may be a password that lacks its "@HOST"
		return nil, errors.New("the URL's host, port or path is malformed")
	} else if err != nil {
		return nil, fmt.Errorf("in the URL: %s", strings.TrimPrefix(err.Error(), "redis: "))
	}
	options.Username = user.Username()
	options.Password, _ = user.Password()
	return options, nil
}
