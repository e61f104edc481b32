package attack

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// lookUpEvery is well within the minute for which a load balancer keeps an address that it has withdrawn.
	lookUpEvery = time.Second
	// mostAbsences is how many answers in a row may lack an address, as DNS often gives only some each time.
	mostAbsences = 2
	// stragglerWait is how much longer than the quickest address the others may take to answer.
	stragglerWait = 500 * time.Millisecond
)

// A seating gives each sender's seat an address. Neighbouring seats differ, so any run of them is spread evenly.
type seating struct {
	addresses []string
	// first is random, or shards with one client each would all take the same address.
	first int
}

func (s *seating) addressOf(seat int) string { return s.addresses[(s.first+seat)%len(s.addresses)] }

// addressBook follows the addresses at which a host answers.
type addressBook struct {
	host, port string
	lookUp     func(ctx context.Context, host string) ([]string, error)
	first      int
	// current is never empty. It is replaced at every look-up, which has each sender check its place.
	current atomic.Pointer[seating]

	mu sync.Mutex
	// absences counts, for each address in use, the latest answers that have lacked it.
	absences map[string]int
}

func newAddressBook(hostPort string, lookUp func(context.Context, string) ([]string, error)) *addressBook {
	b := &addressBook{lookUp: lookUp, first: rand.IntN(1 << 16), absences: map[string]int{}}
	b.host, b.port, _ = net.SplitHostPort(hostPort)
	if lookUp == nil {
		b.lookUp = net.DefaultResolver.LookupHost
	}
	return b
}

// follow keeps the book up to date until life ends. A failed look-up leaves it as it is.
func (b *addressBook) follow(life context.Context, every time.Duration) {
	for life.Err() == nil {
		timerAlarm{life.Done()}.sleep(every)
		_ = b.refresh(life, "", 2*stragglerWait)
	}
}

// refresh adds the new addresses that answer within patience, since a host often has IPv6 ones that the
// client cannot reach, and drops those that DNS has stopped giving. Its errors call the host by its role.
func (b *addressBook) refresh(ctx context.Context, role string, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	ips, err := b.lookUp(ctx, b.host)
	if err != nil {
		return fmt.Errorf("cannot find %s%s: %w", role, b.host, err)
	}
	var inUse, untried []string
	for _, ip := range ips {
		if address := net.JoinHostPort(ip, b.port); b.has(address) {
			inUse = append(inUse, address)
		} else {
			untried = append(untried, address)
		}
	}
	added, err := answering(ctx, untried, patience)
	if len(inUse)+len(added) == 0 {
		return fmt.Errorf("cannot connect to %s%s: %w", role, net.JoinHostPort(b.host, b.port), err)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	for address := range b.absences {
		if b.absences[address]++; slices.Contains(inUse, address) {
			b.absences[address] = 0
		}
	}
	for _, address := range added {
		b.absences[address] = 0
	}
	maps.DeleteFunc(b.absences, func(_ string, absences int) bool { return absences > mostAbsences })
	b.publish()
	return nil
}

func (b *addressBook) has(address string) bool {
	s := b.current.Load()
	return s != nil && slices.Contains(s.addresses, address)
}

// strike takes out an address that did not answer, until a refresh finds that it does.
// It reports whether there is another to try.
func (b *addressBook) strike(address string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, inUse := b.absences[address]; inUse && len(b.absences) > 1 {
		delete(b.absences, address)
		b.publish()
	}
	return !b.has(address)
}

func (b *addressBook) publish() {
	if len(b.absences) > 0 {
		b.current.Store(&seating{addresses: slices.Sorted(maps.Keys(b.absences)), first: b.first})
	}
}

// answering gives the addresses that accept a connection, and the first one's error.
func answering(ctx context.Context, addresses []string, patience time.Duration) (found []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	errs := make([]error, len(addresses)+1)
	var tries sync.WaitGroup
	for i, address := range addresses {
		tries.Go(func() {
			var c net.Conn
			if c, errs[i] = new(net.Dialer).DialContext(ctx, "tcp", address); errs[i] == nil {
				_ = c.Close()
				time.AfterFunc(stragglerWait, cancel)
			}
		})
	}
	tries.Wait()
	for i, address := range addresses {
		if errs[i] == nil {
			found = append(found, address)
		}
	}
	return found, errs[0]
}
