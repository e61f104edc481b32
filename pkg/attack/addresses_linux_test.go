package attack_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/loadtest/loadtest/pkg/attack"
)

// fronts are the servers of one host, on 127.0.0.2 and up, with the DNS that names some of them.
type fronts struct {
	*testing.T
	port     string
	servers  [5]*http.Server
	requests [5]atomic.Int64
	dns      atomic.Pointer[func() ([]string, error)]
}

func ipOf(front int) string { return fmt.Sprint("127.0.0.", 2+front) }

func newFronts(t *testing.T, config attack.Config, published ...int) (*fronts, *attack.Attacker) {
	f := &fronts{T: t, port: "0"}
	for i := range f.servers {
		f.up(i)
	}
	f.publish(published...)
	config.URL, config.MaxInFlight = "http://fronts.test:"+f.port, 12
	config = config.WithDNS(func(context.Context, string) ([]string, error) { return (*f.dns.Load())() })
	return f, connect(t, config, 12)
}

func (f *fronts) up(i int) {
	listener, err := net.Listen("tcp", net.JoinHostPort(ipOf(i), f.port))
	if err != nil {
		f.Fatal(err)
	}
	_, f.port, _ = net.SplitHostPort(listener.Addr().String())
	server := &http.Server{Protocols: new(http.Protocols)}
	server.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		f.requests[i].Add(1)
		time.Sleep(2 * time.Millisecond)
	})
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	f.servers[i] = server
	f.Cleanup(func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }()
}

func (f *fronts) answer(dns func() ([]string, error)) { f.dns.Store(&dns) }

func (f *fronts) publish(published ...int) {
	var ips []string
	for _, i := range published {
		ips = append(ips, ipOf(i))
	}
	f.answer(func() ([]string, error) { return ips, nil })
}

// settlesOn offers the load until those fronts alone share it, each within a fifth of its part. No request may fail.
func (f *fronts) settlesOn(a *attack.Attacker, load attack.Load, live ...int) {
	f.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; {
		got, _ := run(f.T, a, load)
		got.want(f.T, map[string]int{"": len(got.all)})
		var counts [len(f.requests)]int
		for i := range counts {
			counts[i] = int(f.requests[i].Swap(0))
		}
		even, sum := len(got.all) > 0, 0
		for _, i := range live {
			part := counts[i] * len(live)
			even, sum = even && 5*part >= 4*len(got.all) && 5*part <= 6*len(got.all), sum+counts[i]
		}
		if even && sum == len(got.all) {
			return
		}
		if time.Now().After(deadline) {
			f.Fatalf("the fronts got %v, and those that should share the load are %v", counts, live)
		}
	}
}

func TestLoadFollowsTheHostsAddresses(t *testing.T) {
	bothProtocols(t, func(t *testing.T, config attack.Config) {
		for name, load := range map[string]attack.Load{
			"open":   evenLoad(600, 100*time.Millisecond),
			"closed": {Concurrency: 12, Duration: 100 * time.Millisecond},
		} {
			t.Run(name, func(t *testing.T) {
				f, a := newFronts(t, config, 0, 1, 2)
				f.settlesOn(a, load, 0, 1, 2)
				f.publish(0, 1, 2, 3)
				f.settlesOn(a, load, 0, 1, 2, 3)
				f.publish(0, 1, 2, 4)
				f.settlesOn(a, load, 0, 1, 2, 4)
				f.publish(1, 4)
				f.settlesOn(a, load, 1, 4)
				if err := f.servers[4].Shutdown(t.Context()); err != nil {
					t.Fatal(err)
				}
				f.settlesOn(a, load, 1)
				f.up(4)
				f.settlesOn(a, load, 1, 4)
			})
		}
	})
}

func TestFewClientsOfALargePoolAreSpread(t *testing.T) {
	bothProtocols(t, func(t *testing.T, config attack.Config) {
		f, a := newFronts(t, config, 0, 1, 2)
		f.settlesOn(a, evenLoad(600, 100*time.Millisecond), 0, 1, 2)
		f.settlesOn(a, attack.Load{Concurrency: 3, Duration: 100 * time.Millisecond}, 0, 1, 2)
	})
}

func TestUnsteadyDNSCostsNoConnections(t *testing.T) {
	bothProtocols(t, func(t *testing.T, config attack.Config) {
		f, a := newFronts(t, config, 0, 1, 2)
		var answers atomic.Int64
		f.answer(func() ([]string, error) {
			if n := int(answers.Add(1) % 4); n < 3 {
				return []string{ipOf(n)}, nil
			}
			return nil, errors.New("the name server is busy")
		})
		var dials int64
		for answers.Load() < 12 {
			_, stats := run(t, a, attack.Load{Concurrency: 12, Duration: 100 * time.Millisecond})
			dials += stats.Dials
		}
		if dials > 0 || a.Path().Addresses != 3 {
			t.Errorf("%d dials, and %d addresses", dials, a.Path().Addresses)
		}
	})
}
